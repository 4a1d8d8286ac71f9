"""Finds out what admission does to a create, and which webhook does it."""

from nodesonde.survey.admission.inspector import AdmissionInspector

__all__ = ["AdmissionInspector"]
