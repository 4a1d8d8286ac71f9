"""What is known of the canary pods."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class CanaryFacts:
    observed_at: float = 0
