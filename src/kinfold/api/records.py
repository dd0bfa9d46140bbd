"""Records and other values as JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any

from kinfold.record import Record

_AS_THEY_ARE = frozenset({str, int, bool, type(None)})


def plain(value: Any) -> Any:
    """Dictionaries and lists all the way down, with None for any number that JSON cannot hold."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    # Asking an abstract class such as Mapping takes longer than all the rest.
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, Mapping):
        entries = vars(value) if isinstance(value, Record) else value
        return {key: plain(entry) for key, entry in entries.items()}
    return value


def json_text(document: Mapping[str, Any]) -> str:
    return json.dumps(plain(document), indent=2, allow_nan=False) + "\n"
