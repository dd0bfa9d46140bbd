"""Models in other programs' languages: which one a file holds, and its translation."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kinfold.errors import InputError
from kinfold.interop.nonmem.stream import is_stream
from kinfold.model import Model, parse_model
from kinfold.model.reading import model_bytes
from kinfold.text import guessed_encoding

if TYPE_CHECKING:
    from kinfold.interop.nonmem.translation import Translation


@dataclass(frozen=True)
class Foreign:
    language: str
    model: Model
    # Of a control stream.
    translation: "Translation | None" = None


def read_foreign(path: Path) -> Foreign | None:
    """None for a file in neither language. A control stream may have any suffix but .kin."""
    if path.suffix.lower() == ".kin" or not path.is_file():
        return None
    content = model_bytes(str(path))
    try:
        # Only comments can hold other letters, so a wrong guess changes no number.
        return _translated(content.decode(guessed_encoding(content) or "utf-8", "replace"), path)
    except RecursionError:
        raise InputError(
            f"{path}: the code is nested too deeply. Split its longest lines, or shorten its longest chain "
            "of assignments."
        ) from None


def _translated(text: str, path: Path) -> Foreign | None:
    origin = f"{path}, once translated"
    if is_stream(text):
        from kinfold.interop.nonmem.translation import translate

        translation = translate(text, path)
        return Foreign("nonmem", parse_model(translation.text, origin), translation)
    if path.suffix.lower() == ".r":
        from kinfold.interop import nlmixr2

        return Foreign("nlmixr2", parse_model(nlmixr2.translate(text, str(path)), origin))
    return None
