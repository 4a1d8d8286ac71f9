"""The table of figures: in the terminal, in build/bench.json and in docs/performance.md."""

import json
import math
import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
RESULTS = REPOSITORY / "build/bench.json"
PAGE = REPOSITORY / "docs/performance.md"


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


@dataclass(frozen=True, slots=True)
class Measured:
    rows: list[Row]
    load: float | None
    """The machine's load average as the measurement ended, where that bears on the figures."""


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


def load() -> dict[str, Measured]:
    """The rows of earlier runs on this machine, by group."""
    saved = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    groups = saved.get("measured", {}) if saved.get("machine") == machine() else {}
    return {group: Measured([Row(**row) for row in one["rows"]], one["load"]) for group, one in groups.items()}


def save(groups: Mapping[str, Measured]) -> None:
    measured = {group: asdict(one) for group, one in groups.items()}
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps({"machine": machine(), "measured": measured}, indent=2) + "\n")


def write_section(name: str, groups: Sequence[Measured]) -> None:
    lines = ["| what | target | figure | |", "| --- | --- | --- | --- |"]
    lines += [f"| {row.what} | {row.target} | {row.figure} | {row.verdict} |" for one in groups for row in one.rows]
    if loads := [one.load for one in groups if one.load is not None]:
        lines += ["", f"Load average: up to {math.ceil(max(loads))}."]
    _replace_block(name, "\n".join(lines))
    _replace_block("machine", f"Measured on {machine()}.")


def _replace_block(name: str, content: str) -> None:
    start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
    page, found = re.subn(f"(?<={start}).*(?={end})", lambda _: content + "\n", PAGE.read_text(), flags=re.DOTALL)
    if not found:
        raise InvalidRunError(f"{PAGE} lacks the lines {start.strip()} and {end}")
    PAGE.write_text(page)
