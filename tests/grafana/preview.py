"""Draws the DNS matrix of a Prometheus into a picture, with the text and colours that @grafana/data gives its cells.

python -m tests.grafana.preview http://127.0.0.1:9090 --note "the lab, with one replica silenced"
"""

import argparse
import functools
from html import escape
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.grafana.cells import panel, show
from tests.grafana.simulated import ask
from tests.lab.tools import REPOSITORY, tool

PICTURE = REPOSITORY / "docs/images/dns-matrix.png"
_STYLE = """
body { margin: 0; font: 14px sans-serif; color: #ccccdc; }
main { width: 820px; padding: 16px; background: #111217; }
section { padding: 12px; background: #181b1f; border: 1px solid #2e3036; }
h1 { margin: 0 0 12px; font-size: 15px; }
table { width: 100%; border-collapse: collapse; table-layout: fixed; }
th, td { padding: 9px; text-align: right; border: 1px solid #2e3036; overflow-wrap: anywhere; }
th:first-child, td:first-child { text-align: left; }
td[style] { color: #000; }
p { margin: 12px 0 0; font-size: 13px; }
"""


def _cell(cell):
    paint = f' style="background: {escape(cell.colour)}"' if cell.colour else ""
    return f"<td{paint}>{escape(cell.text)}</td>"


def save(query, note, picture=PICTURE, cluster=""):
    """`note` says where the data is from. It is printed in the picture."""
    matrix = panel("nodesonde-dns", "Failures, node by replica")
    (table,) = show(query, matrix, cluster=cluster)
    if not table.rows:
        raise SystemExit("Prometheus has no DNS queries of nodesonde from the last minute")
    head = "".join(f"<th>{escape(column)}</th>" for column in table.columns)
    rows = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in table.rows)
    page = (
        f"<style>{_STYLE}</style><main><section><h1>nodesonde / DNS: {escape(matrix['title'])}</h1>"
        f"<table><tr>{head}</tr>{rows}</table></section>"
        "<p><b>A preview, drawn outside a running Grafana.</b> The cells' text and colours come from @grafana/data."
        f"<br>Data: {escape(note)}.</p></main>"
    )
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=tool("chromium")) as browser:
        tab = browser.new_page(device_scale_factor=2)
        tab.set_content(page)
        tab.locator("main").screenshot(path=picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prometheus", help="its URL")
    parser.add_argument("--note", required=True, help="where the data is from")
    parser.add_argument("--cluster", default="")
    parser.add_argument("--output", type=Path, default=PICTURE)
    given = parser.parse_args()
    save(functools.partial(ask, given.prometheus.rstrip("/")), given.note, given.output, given.cluster)
