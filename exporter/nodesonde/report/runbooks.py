"""The runbooks that ship with nodesonde, one for each cause and alert."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries them inside the package. An editable install finds them in the checkout.
_FOLDERS = (_PACKAGE / "runbooks", _PACKAGE.parents[1] / "alerts" / "runbooks")


def names() -> list[str]:
    return sorted(_files())


def read(name: str) -> str | None:
    """Markdown, or None if there is no such runbook. `name` may come from a URL, so it never becomes a path."""
    file = _files().get(name)
    return file.read_text(encoding="utf-8") if file else None


def _files() -> dict[str, Path]:
    folder = next((folder for folder in _FOLDERS if folder.is_dir()), None)
    return {file.stem: file for file in folder.glob("*.md") if file.stem != "README"} if folder else {}
