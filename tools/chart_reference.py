"""The table of chart values in docs/install.md, from the comments in values.yaml."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from tools.chart_schema import CHART, REPOSITORY

PAGE = Path("docs/install.md")
MARK = "<!-- The rest of this page is made from values.yaml by `python -m tools.generate`. -->\n"


def _rows(source: str) -> Iterator[str]:
    values = yaml.safe_load(source)
    path: list[str] = []
    meaning: list[str] = []
    for line in source.splitlines():
        if comment := re.match(r" *# -- (.*)" if not meaning else r" *# (.*)", line):
            meaning.append(comment[1])
        elif key := re.match(r"( *)(\w+):", line):
            path[len(key[1]) // 2 :] = [key[2]]
            if meaning:
                default = values
                for name in path:
                    default = default[name]
                shown = json.dumps(default)
                cell = f"`{shown}`" if len(shown) < 90 else "see `values.yaml`"
                yield f"| `{'.'.join(path)}` | {cell} | {' '.join(meaning)} |\n"
            meaning = []


def files() -> dict[Path, str]:
    prose = (REPOSITORY / PAGE).read_text().partition(MARK)[0]
    rows = "".join(_rows((REPOSITORY / CHART / "values.yaml").read_text()))
    return {PAGE: f"{prose}{MARK}\n| value | default | meaning |\n| --- | --- | --- |\n{rows}"}
