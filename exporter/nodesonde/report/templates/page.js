"use strict";
// Text from the cluster only ever becomes a text node.
const REFRESH_MS = 10000;
const STALE_SECONDS = { live: 90, saved: 300 };
const NODES_PER_ZONE = 12;
const NODES_PER_CLICK = 120;
const MARKS = ["failing", "silent", "degraded", "unprobed", "ok"];

const byId = (id) => document.getElementById(id);
const live = document.querySelector("main").hasAttribute("data-live");
const dialog = byId("details");
const shownPerZone = new Map();
let nodes, signs, headline, openNode, openerKey;
let clockOffset = 0;
let trouble = "";

function element(tag, properties, ...children) {
  const { dataset, ...rest } = properties;
  const made = Object.assign(document.createElement(tag), rest);
  Object.assign(made.dataset, dataset);
  made.append(...children);
  return made;
}

const quiet = (text) => element("span", { className: "quiet" }, text);
const number = (value) => value.toLocaleString("en");
const observedAt = () => Number(byId("report").dataset.observed);
const byKey = (key) => key && document.querySelector(`[data-key="${CSS.escape(key)}"]`);

function sign(mark) {
  return element("span", { className: `sign ${mark}`, role: "img", ariaLabel: signs[mark][1] }, signs[mark][0]);
}

function duration(seconds) {
  for (const [unit, size, limit] of [["s", 1, 120], ["min", 60, 7200], ["h", 3600, 172800]]) {
    if (seconds < limit) return `${Math.floor(Math.max(seconds, 0) / size)} ${unit}`;
  }
  return `${Math.floor(seconds / 86400)} days`;
}

function readNodes() {
  const data = JSON.parse(byId("data").textContent);
  const result = (entry) => {
    const [mark, note] = Array.isArray(entry) ? data.cells[entry[1]] : ["ok", ""];
    return { name: data.names[Array.isArray(entry) ? entry[0] : entry], mark, note };
  };
  signs = data.signs;
  headline = document.title;
  nodes = new Map();
  for (const [name, zone, state, mute, writtenAt, dns, paths, failures] of data.nodes) {
    nodes.set(data.names[name], {
      name: data.names[name], zone: data.names[zone], state: data.names[state], mute, writtenAt,
      dns: dns.map(result), paths: paths.map(result), inbound: [], failures: failures.map((line) => data.names[line]),
    });
  }
  for (const node of nodes.values()) {
    for (const path of node.paths) nodes.get(path.name)?.inbound.push({ ...path, name: node.name });
  }
  for (const node of nodes.values()) {
    const own = [...node.dns, ...node.paths];
    const bad = [...own, ...node.inbound].filter((cell) => cell.mark !== "ok");
    node.faults = bad.length + node.failures.length;
    // One dead replica or peer fails a cell of many nodes. A node itself is marked failing only when most cells are.
    const mostlyFail = (cells) => cells.filter((cell) => cell.mark === "failing").length * 2 > cells.length;
    if (node.mute) node.mark = "silent";
    else if ([node.dns, node.paths, node.inbound].some(mostlyFail)) node.mark = "failing";
    else if (node.faults) node.mark = "degraded";
    else node.mark = own.length ? "ok" : "unprobed";
    node.remark = bad.length ? `${bad.length} of ${own.length + node.inbound.length} bad` : "";
    if (node.state !== "reporting") node.remark = node.state;
  }
}

const worstFirst = (a, b) => MARKS.indexOf(a.mark) - MARKS.indexOf(b.mark) || (b.faults ?? 0) - (a.faults ?? 0);

function chip(node) {
  const properties = { type: "button", className: "chip", title: node.name };
  properties.dataset = { node: node.name, key: `chip/${node.name}` };
  const name = element("span", { className: "name" }, node.name);
  return element("button", properties, sign(node.mark), name, quiet(node.remark));
}

function zoneSection(zone, members, titled) {
  const shown = shownPerZone.get(zone) ?? NODES_PER_ZONE;
  const counts = MARKS.map((mark) => [members.filter((node) => node.mark === mark).length, signs[mark][1]]);
  const summary = counts.filter(([count]) => count).map(([count, word]) => `${number(count)} ${word}`).join(", ");
  const section = element("section", {}, element("div", { className: "chips" }, ...members.slice(0, shown).map(chip)));
  if (titled) section.prepend(element("h3", {}, zone || "no zone", " ", quiet(summary)));
  if (members.length > shown) {
    const onclick = () => {
      shownPerZone.set(zone, shown + NODES_PER_CLICK);
      drawNodes();
      byKey(`chip/${members[shown].name}`).focus();
    };
    const properties = { type: "button", className: "more", dataset: { key: `more/${zone}` }, onclick };
    section.append(element("button", properties, `Show more (${number(members.length - shown)} hidden)`));
  }
  return section;
}

function drawNodes() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const matches = [...nodes.values()].filter((node) => {
    const text = `${node.name} ${node.zone} ${node.state} ${signs[node.mark][1]}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const zones = new Map();
  for (const node of matches.sort(worstFirst)) {
    if (!zones.has(node.zone)) zones.set(node.zone, []);
    zones.get(node.zone).push(node);
  }
  const titled = nodes.size > NODES_PER_ZONE || matches.some((node) => node.zone);
  byId("nodes").hidden = !nodes.size;
  byId("matches").textContent = (matches.length < nodes.size ? `${number(matches.length)} of ` : "") + number(nodes.size);
  byId("node-list").replaceChildren(...[...zones].map(([zone, members]) => zoneSection(zone, members, titled)));
}

function results(title, cells, linked) {
  const rows = [...cells].sort(worstFirst).map(({ name, mark, note }) => {
    const properties = { type: "button", className: "node", dataset: { node: name, key: `${title}/${name}` } };
    const label = linked && nodes.has(name) ? element("button", properties, name) : name;
    return element("li", {}, sign(mark), label, quiet(note));
  });
  const body = rows.length ? element("ul", { className: "results" }, ...rows) : quiet("No results.");
  return [element("h3", {}, title), body];
}

function drawDetails() {
  const node = nodes.get(openNode);
  byId("details-title").textContent = openNode;
  if (!node) return byId("details-body").replaceChildren(quiet("This node is not in the report."));
  const written = node.writtenAt === null
    ? "no summary"
    : `summary written ${duration(observedAt() - node.writtenAt)} before this report`;
  const facts = [node.state, node.zone && `zone ${node.zone}`, written].filter(Boolean).join(" \u00b7 ");
  const failures = element("ul", {}, ...node.failures.map((line) => element("li", {}, line)));
  byId("details-body").replaceChildren(
    element("p", { className: "quiet" }, facts),
    ...(node.failures.length ? [element("h3", {}, "Failing checks"), failures] : []),
    ...results("DNS servers", node.dns, false),
    ...results("Paths from this node", node.paths, true),
    ...results("Paths to this node", node.inbound, true),
  );
}

function drawAge() {
  const seconds = (Date.now() + clockOffset) / 1000 - observedAt();
  const stale = seconds > STALE_SECONDS[live ? "live" : "saved"];
  const why = live ? trouble || "The coordinator has made no newer diagnosis." : "This is a saved report.";
  const warning = stale || trouble ? `This data is ${duration(seconds)} old and may no longer be true. ${why}` : "";
  // Writing the same text again would end a selection and make a screen reader repeat it.
  if (byId("stale").textContent !== warning) byId("stale").textContent = warning;
  byId("stale").hidden = !warning;
  byId("age").textContent = seconds < -60 ? ", which is ahead of this computer's clock" : `, ${duration(seconds)} ago`;
  document.body.classList.toggle("stale", Boolean(warning));
  document.title = (warning ? "Old: " : "") + headline;
}

// Replaces the report, and puts back what the reader had open, focused and scrolled to.
function adopt(page) {
  const keyed = [...document.querySelectorAll("[data-key]")];
  const places = keyed.map((old) => ({
    key: old.dataset.key, open: old.parentElement.open, left: old.scrollLeft, top: old.getBoundingClientRect().top,
    visible: old.checkVisibility() && !dialog.contains(old),
  }));
  const focused = document.activeElement.dataset.key;
  const [atTop, dialogTop, pageTop] = [scrollY === 0, dialog.scrollTop, scrollY];
  byId("report").replaceWith(page.getElementById("report"));
  document.title = page.title;
  readNodes();
  drawNodes();
  if (dialog.open) drawDetails();
  for (const { key, open, left } of places.filter((place) => place.open || place.left)) {
    const fresh = byKey(key);
    if (fresh?.tagName === "SUMMARY") fresh.parentElement.open = open;
    else if (fresh) fresh.scrollLeft = left;
  }
  byKey(focused)?.focus({ preventScroll: true });
  dialog.scrollTop = dialogTop;
  // Findings come and go above the reader, so the place is kept by what is nearest to the top of the window.
  const nearest = places.filter((place) => place.visible).sort((a, b) => Math.abs(a.top) - Math.abs(b.top));
  const anchor = atTop ? null : nearest.find((place) => byKey(place.key));
  scrollTo(scrollX, anchor ? scrollY + byKey(anchor.key).getBoundingClientRect().top - anchor.top : pageTop);
}

async function refresh() {
  const policyOf = (page) => page.querySelector("meta[http-equiv]").content;
  try {
    const reply = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(REFRESH_MS * 2) });
    // The age is taken by the coordinator's clock, which stamped the data.
    clockOffset = Date.parse(reply.headers.get("Date")) - Date.now() || 0;
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const report = reply.ok && page.getElementById("report");
    trouble = report ? "" : `The coordinator gave no diagnosis (HTTP ${reply.status}).`;
    // Another version's markup needs its own script and style.
    if (report && policyOf(page) !== policyOf(document)) location.reload();
    // A reader who is copying a command keeps the selection, until the data is about to count as old.
    const copying = !getSelection().isCollapsed && report && report.dataset.observed - observedAt() < 60;
    if (report && Number(report.dataset.observed) !== observedAt() && !copying) adopt(page);
  } catch {
    trouble = "The coordinator cannot be reached.";
  }
  drawAge();
  setTimeout(refresh, REFRESH_MS);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-node]");
  if (!button) return;
  if (!dialog.open) openerKey = button.dataset.key;
  openNode = button.dataset.node;
  drawDetails();
  dialog.showModal();
  byId("close").focus();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || dialog.open || event.target === byId("filter")) return;
  event.preventDefault();
  byId("filter").focus();
});
byId("close").addEventListener("click", () => dialog.close());
// The browser would return the focus to the button that opened it, which a refresh may have replaced.
dialog.addEventListener("close", () => byKey(openerKey)?.focus({ preventScroll: true }));
byId("filter").addEventListener("input", drawNodes);

readNodes();
drawNodes();
drawAge();
setInterval(drawAge, 1000);
if (live) refresh();
