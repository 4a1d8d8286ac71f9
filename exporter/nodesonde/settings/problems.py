"""What is wrong with the settings, one line a problem."""

from collections.abc import Iterable
from typing import NamedTuple

MOST_SHOWN = 20

Key = tuple[str, ...]


class Problem(NamedTuple):
    key: Key
    text: str
    origin: str = ""

    def __str__(self) -> str:
        key = ".".join(self.key)
        line = f"{shorten(key)}: {self.text}" if key else self.text
        line += f" ({self.origin})" if self.origin else ""
        # Keys and paths are anybody's text, and this goes to a terminal.
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


class SettingsError(ValueError):
    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:MOST_SHOWN]]
        if len(self.problems) > MOST_SHOWN:
            lines.append(f"and {len(self.problems) - MOST_SHOWN} more problems")
        return "\n".join(lines)


def shorten(text: str) -> str:
    return text if len(text) <= 80 else text[:77] + "..."


def shown(value: object) -> str:
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    return "an empty value" if value in (None, "") else repr(shorten(str(value)))


def nearest(word: str, candidates: Iterable[str]) -> str:
    # Imported here because only a failing start needs it.
    from difflib import SequenceMatcher

    word = word[:80].lower()
    return max(candidates, key=lambda candidate: SequenceMatcher(None, word, candidate.lower()).ratio())
