"""Errors that point at a place in a model's text."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from kinfold.errors import InputError

_SHOWN_WIDTH = 160


class Fault(Exception):
    """A mistake at a character offset. `parse_model` turns it into an InputError."""

    def __init__(
        self, message: str, position: int, trail: Sequence[str] = (), earlier: int | None = None
    ) -> None:
        """`trail` has the loop rows and module lines that led here. `earlier` is a repeat's first place."""
        super().__init__(message)
        self.position, self.trail, self.earlier = position, trail, earlier

    def explain(self, text: str, origin: str) -> InputError:
        start = text.rfind("\n", 0, self.position) + 1
        column = self.position - start
        skipped = max(0, column - _SHOWN_WIDTH + 40)
        line = text[start:].partition("\n")[0][skipped : skipped + _SHOWN_WIDTH]
        shown = "".join(character if character.isprintable() else " " for character in line)
        trail = f" ({'; '.join(self.trail)})" if self.trail else ""
        return InputError(
            f"{origin}, line {line_number(text, self.position)}, column {column + 1}{trail}: {self}\n"
            f"    {shown}\n    {' ' * (column - skipped)}^"
        )


class Located:
    """Gives a position to the InputErrors of checks that know nothing of the text."""

    def __init__(self, position: int) -> None:
        self.position = position

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, InputError):
            raise Fault(str(error), self.position) from None


def line_number(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest known name; or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
