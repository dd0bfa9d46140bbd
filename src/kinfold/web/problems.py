"""What a request gets back when it is refused."""

from collections.abc import Mapping

from kinfold.errors import InputError


class Refusal(InputError):
    """`field` is a path in the case, such as `doses.2.time`. `choices` are values for it, by label."""

    def __init__(
        self, message: str, field: str | None = None, *, status: int = 422, choices: Mapping[str, str] = {}
    ) -> None:
        super().__init__(message)
        self.status = status
        self.problem = {"message": message, "field": field, "choices": dict(choices)}
