// Reads [{panel, series}] and writes, for each, the table that Grafana's own library makes of it.
// `series` is the `result` of a Prometheus instant query.
const { JSDOM } = require("jsdom");
const { window } = new JSDOM("", { url: "http://localhost/" });
Object.assign(globalThis, { window, document: window.document, self: window });
globalThis.navigator ??= window.navigator;
console.info = console.log = console.error; // A dependency prints a notice on loading, and stdout is for the reply.
const grafana = require("@grafana/data");

// Grafana fills these two registries from its front end, which is not a library.
grafana.standardTransformersRegistry.setInit(() => {
  const byId = new Map(Object.values(grafana.standardTransformers).map((each) => [each.id, each]));
  return [...byId.values()].map((each) => ({ id: each.id, name: each.name, transformation: each }));
});
const options = new grafana.FieldConfigOptionsRegistry(() =>
  ["unit", "decimals", "noValue", "thresholds", "mappings", "color", "links", "custom.cellOptions"].map((id) => ({
    id,
    name: id,
    path: id.replace("custom.", ""),
    isCustom: id.startsWith("custom."),
    process: (value) => value,
    shouldApply: () => true,
  })),
);

// The frame that the Prometheus data source makes for the format "table".
function frameOf(series) {
  const labels = [...new Set(series.flatMap((each) => Object.keys(each.metric)))].sort();
  return grafana.createDataFrame({
    refId: "A",
    fields: [
      { name: "Time", type: "time", values: series.map((each) => each.value[0] * 1000) },
      ...labels.map((name) => ({ name, type: "string", values: series.map((each) => each.metric[name] ?? "") })),
      { name: "Value", type: "number", values: series.map((each) => Number(each.value[1])) },
    ],
  });
}

async function draw({ panel, series }) {
  const theme = grafana.createTheme({ colors: { mode: "dark" } });
  const hues = new Map(["green", "yellow", "red"].map((name) => [theme.visualization.getColorByName(name), name]));
  const data = await new Promise((next, error) =>
    grafana.transformDataFrame(panel.transformations ?? [], [frameOf(series)]).subscribe({ next, error }),
  );
  const [frame] = grafana.applyFieldOverrides({
    data,
    fieldConfig: panel.fieldConfig,
    fieldConfigRegistry: options,
    replaceVariables: (text) => text,
    theme,
  });
  const cell = (field, value) => {
    const shown = field.display(value);
    const painted = panel.type === "stat" || field.config.custom?.cellOptions?.type === "color-background";
    const colour = painted ? shown.color : null;
    return { text: grafana.formattedValueToString(shown), colour, hue: hues.get(colour) ?? null };
  };
  if (panel.type === "stat") {
    const [{ display }] = grafana.getFieldDisplayValues({
      data: series.length ? [frame] : [],
      reduceOptions: panel.options.reduceOptions,
      fieldConfig: panel.fieldConfig,
      replaceVariables: (text) => text,
      theme,
    });
    const text = grafana.formattedValueToString(display);
    return { columns: ["Value"], rows: [[{ text, colour: display.color, hue: hues.get(display.color) ?? null }]] };
  }
  return {
    columns: frame.fields.map((field) => grafana.getFieldDisplayName(field, frame)),
    rows: Array.from({ length: frame.length }, (_, row) => frame.fields.map((field) => cell(field, field.values[row]))),
  };
}

Promise.all(JSON.parse(require("fs").readFileSync(0, "utf8")).map(draw)).then((tables) =>
  process.stdout.write(JSON.stringify(tables), () => process.exit(0)),
);
