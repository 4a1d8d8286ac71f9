"""The settings that NODESONDE_ variables give."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic_settings import EnvSettingsSource

from nodesonde.settings.problems import Key, Problem, nearest
from nodesonde.settings.schema import Settings, every_setting

PREFIX = "NODESONDE_"
FILE_VARIABLE = "NODESONDE_CONFIG"
_SERVICE_LINK = re.compile(r".*_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)")


def variable_name(key: Key) -> str:
    return PREFIX + "__".join(key).upper()


def _is_for_something_else(name: str, value: str) -> bool:
    # A Service called nodesonde-metrics gives NODESONDE_METRICS_PORT=tcp://..., so only the value tells it from ours.
    link = _SERVICE_LINK.fullmatch(name) or (name.endswith("_PORT") and re.match("(tcp|udp|sctp)://", value))
    return bool(link) or name == FILE_VARIABLE or name.startswith("NODESONDE_LAB_")


class Variables:
    def __init__(self, environ: Mapping[str, str], *, lenient: bool) -> None:
        self.problems: list[Problem] = []
        self.names: dict[Key, str] = {}
        self._values: dict[Key, str] = {}
        settings = {variable_name(key).replace("__", "_"): (key, kind) for key, kind, _ in every_setting()}
        for name, value in sorted(environ.items()):
            if not name.upper().startswith(PREFIX) or _is_for_something_else(name.upper(), value):
                continue
            if known := settings.get(name.upper().replace("__", "_")):
                # An empty list is a value. An empty number is a shell variable that was not set.
                if value.strip() or known[1].shape != "scalar":
                    self._take(known[0], name, value)
            elif not lenient:
                closest = nearest(name, [FILE_VARIABLE, *(variable_name(key) for key, _ in settings.values())])
                self.problems.append(Problem((name,), f"unknown variable; the nearest valid one is {closest}"))

    def _take(self, key: Key, name: str, value: str) -> None:
        if self._values.setdefault(key, value) != value:
            self.problems.append(Problem(key, f"{self.names[key]} gives it another value", f"variable {name}"))
        self.names.setdefault(key, name)

    def tree(self) -> dict[str, Any]:
        source = EnvSettingsSource(Settings, env_prefix=PREFIX, env_nested_delimiter="__")
        source.env_vars = {variable_name(key).lower(): value for key, value in self._values.items()}
        return source()
