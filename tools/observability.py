"""Generates the rule files, the dashboards and the metric reference."""

from pathlib import Path

from alerts import rulefile

CHART_FILES = Path("deploy/helm/nodesonde/files")
_HEADER = "# Generated from alerts/*.py by tools/generate.py. Do not edit.\n"


def files() -> dict[Path, str]:
    return {
        Path("alerts/rules.yaml"): _HEADER + rulefile.with_defaults(),
        CHART_FILES / "rules.yaml": _HEADER + rulefile.with_blanks(),
    }
