"""What is known of what admission does to a create."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class AdmissionFacts:
    observed_at: float = 0
