"""Finds stuck workloads and volumes, from the API server alone."""

from nodesonde.survey.workloads.inspector import WorkloadInspector

__all__ = ["WorkloadInspector"]
