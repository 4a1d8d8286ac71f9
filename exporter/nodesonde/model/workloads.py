"""What is known of stuck workloads and their volumes."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class WorkloadFacts:
    observed_at: float = 0
