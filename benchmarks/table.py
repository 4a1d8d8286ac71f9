"""The table of figures: in the terminal, in build/bench.json and in docs/performance.md."""

import json
import os
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
RESULTS = REPOSITORY / "build/bench.json"
PAGE = REPOSITORY / "docs/performance.md"
_BLOCK = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- /figures -->)", re.DOTALL)


class InvalidRunError(Exception):
    """What ran was not what the row describes, so there is no figure."""


@dataclass(frozen=True, slots=True)
class Row:
    what: str
    figure: str
    target: str = ""
    met: bool | None = None

    @property
    def verdict(self) -> str:
        return {True: "met", False: "missed", None: "not measured" if self.target else ""}[self.met]


def at_most(what: str, value: float, limit: float, unit: str = "", digits: int = 1, note: str = "") -> Row:
    figure = f"{value:,.{digits}f} {unit}".strip() + (f" ({note})" if note else "")
    return Row(what, figure, f"at most {limit:g} {unit}".strip(), value <= limit)


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"Linux {platform.release().split('-')[0]}, Python {platform.python_version()}"
    )


def text(rows: Iterable[Row]) -> str:
    return "".join(
        f"{row.verdict:12}  {row.what}: {row.figure}{f'  [{row.target}]' if row.target else ''}\n" for row in rows
    )


def load() -> dict[str, list[Row]]:
    """The rows of earlier runs on this machine, by group."""
    saved = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    groups = saved["groups"] if saved.get("machine") == machine() else {}
    return {group: [Row(**row) for row in rows] for group, rows in groups.items()}


def save(groups: Mapping[str, list[Row]]) -> None:
    rows = {group: [asdict(row) for row in rows] for group, rows in groups.items()}
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps({"machine": machine(), "groups": rows}, indent=2) + "\n")


def write_page(rows: Iterable[Row]) -> None:
    lines = [f"Measured on {machine()}.", "", "| what | target | figure | |", "| --- | --- | --- | --- |"]
    lines += [f"| {row.what} | {row.target} | {row.figure} | {row.verdict} |" for row in rows]
    page, found = _BLOCK.subn(lambda _: "\n".join(lines) + "\n", PAGE.read_text())
    if not found:
        raise InvalidRunError(f"{PAGE} lacks the lines <!-- figures --> and <!-- /figures -->")
    PAGE.write_text(page)
