"""Tells a fault from the light random loss that every network has."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from nodesonde.diagnosis.case import Case, Symptom
from nodesonde.model.summary import Result

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

BACKGROUND_LOSS = 0.04
"""Of round trips. Loss up to about half of this is never blamed on anything."""
_FREE = 2
"""A check is only reported after this many failures, so they prove nothing."""


def convincing(case: Case, symptoms: Iterable[Symptom[Any]]) -> bool:
    """Whether background loss would give these counts less than about once in a million, on any of the nodes."""
    needed = _needed(case)
    for symptom in symptoms:
        needed -= _surprise(symptom.result.failures - _FREE, symptom.result.attempts - _FREE, BACKGROUND_LOSS)
        if needed <= 0:
            return True
    return False


def more_than(case: Case, results: Sequence[Result[Any]], loss: float) -> bool:
    """As `convincing`, against a known rate of loss, and with the results that pass weighed in."""
    free = sum(min(result.failures, _FREE) for result in results)
    failures, attempts = sum(result.failures for result in results), sum(result.attempts for result in results)
    return _surprise(failures - free, attempts - free, loss) >= _needed(case)


def rate(symptoms: Sequence[Symptom[Any]]) -> float:
    return sum(s.result.failures for s in symptoms) / max(1, sum(s.result.attempts for s in symptoms))


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _needed(case: Case) -> float:
    return 13 + math.log(max(1, len(case.summaries)))


def _surprise(failures: int, attempts: int, loss: float) -> float:
    """Minus the logarithm of the Chernoff bound."""
    if failures <= 0 or (share := failures / attempts) <= loss:
        return 0
    passed = (attempts - failures) * math.log((1 - share) / (1 - loss)) if share < 1 else 0
    return failures * math.log(share / loss) + passed
