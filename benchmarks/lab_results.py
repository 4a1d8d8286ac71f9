"""The rows that the lab measures, read from what it last wrote."""

import json
from statistics import median

from benchmarks.table import REPOSITORY, Row, at_most

# What tests/cluster/test_soak.py allows for noise: a factor and a number.
_NOISE = {
    "resident_mib": ("memory in MiB", 1.05, 0),
    "descriptors": ("descriptors", 1, 2),
    "series": ("series", 1.1, 0),
}


def incidents() -> list[Row]:
    what, path = "From fault to named cause, median", REPOSITORY / "build/incidents.json"
    if not path.exists():
        return [Row(what, "`make incidents` measures it", "at most 30 s")]
    results = json.loads(path.read_text())
    # One that was never named counts as the slowest.
    seconds = {name: result.get("seconds_to_name", float("inf")) for name, result in sorted(results.items())}
    each = [
        Row(
            f"Incident `{name}`{'' if results[name]['alone'] else ', among others'}",
            f"{took:.1f} s" if "seconds_to_name" in results[name] else "not named",
            f"at most {results[name]['limit']} s",
            took <= results[name]["limit"],
        )
        for name, took in seconds.items()
    ]
    return [at_most(what, median(seconds.values()), 30, "s", note=f"{len(seconds)} incidents"), *each]


def soak() -> list[Row]:
    path = REPOSITORY / "build/soak.json"
    if not path.exists():
        return [Row("Memory, descriptors and series after 30 minutes of churn", "`make soak` measures it", "no growth")]
    results, rows = json.loads(path.read_text()), []
    start, end = results["start"], results["end"]
    same = {name: one["process"] for name, one in start.items()} == {name: one["process"] for name, one in end.items()}
    for field, (words, factor, slack) in _NOISE.items():
        what = f"Largest change of {words} after {results['minutes']:g} minutes of churn"
        target = f"no growth beyond {slack or format(factor - 1, '.0%')}"
        if not same:
            rows.append(Row(what, "a process was replaced", target, False))
            continue
        pairs = [(start[name][field], end[name][field]) for name in start]
        before, after = max(pairs, key=lambda pair: pair[1] / pair[0])
        met = all(last <= first * factor + slack for first, last in pairs)
        rows.append(Row(what, f"from {before:g} to {after:g}", target, met if results["minutes"] >= 30 else None))
    return rows
