"""Settings, from a YAML file and NODESONDE_ variables."""

from nodesonde.settings.schema import Settings

__all__ = ["Settings"]
