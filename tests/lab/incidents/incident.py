import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Incident:
    """A fault and what `nodesonde diagnose` must say of it.

    A fault may yield a dictionary of facts, such as the name of the replica that it hit. The witness gets them as
    keyword arguments, and `{name}` in a subject or in the evidence stands for one.
    """

    name: str
    #: Takes the lab, and returns a context manager.
    fault: Callable
    #: Takes the lab and the facts. True while the fault lasts and false after the repair, without asking nodesonde.
    witness: Callable
    cause: str
    #: Any one of these is right.
    subjects: tuple[str, ...]
    #: Seconds, at the default intervals.
    within: int
    #: Regular expressions that the finding's summary, evidence and next step must match between them.
    evidence: tuple[str, ...] = ()
    #: And those that they must not.
    never: tuple[str, ...] = ()
    #: Whether to follow it on through Prometheus and Alertmanager to one notification.
    notifies: bool = False
    #: Takes the lab, and returns a context manager for what the fault needs. It stays until the finding has cleared.
    setting: Callable = contextlib.nullcontext

    def is_named_by(self, finding, facts):
        subjects = {subject.format(**facts).lower() for subject in self.subjects}
        return finding["cause"] == self.cause and finding["subject"].lower() in subjects

    def shortcomings(self, finding, facts):
        text = "\n".join([finding["summary"], *finding["evidence"], finding["next_step"]])

        def says(pattern):
            return re.search(pattern.format(**facts), text, re.IGNORECASE)

        return [
            *(f"does not say /{pattern.format(**facts)}/" for pattern in self.evidence if not says(pattern)),
            *(f"says /{pattern}/" for pattern in self.never if says(pattern)),
        ]
