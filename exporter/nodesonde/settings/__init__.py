"""Settings, from a YAML file and NODESONDE_ variables."""

from nodesonde.settings.loading import load, parse
from nodesonde.settings.problems import SettingsError
from nodesonde.settings.schema import Settings

__all__ = ["Settings", "SettingsError", "load", "parse"]
