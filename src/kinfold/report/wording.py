"""Numbers and labels as a reader sees them."""

import math
from collections.abc import Iterator, Mapping


def figures(value: float | None, digits: int = 3) -> str:
    """To so many significant digits, without rounding whole numbers. Empty if there is no value."""
    if value is None or math.isnan(value):
        return ""
    if math.isinf(value) or value == 0:
        text = f"{value + 0.0:g}".replace("inf", "\N{INFINITY}")
    elif 1e-4 <= abs(value) < 1e7:
        exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
        text = f"{value:.{max(digits - 1 - exponent, 0)}f}"
    else:
        text = f"{value:.{digits - 1}e}"
    return text.replace("-", "\N{MINUS SIGN}")


def decimals(value: float | None, places: int) -> str:
    return "" if value is None or math.isnan(value) else f"{value:z.{places}f}".replace("-", "\N{MINUS SIGN}")


def plain(value: object) -> str:
    """A covariate's value or level."""
    return (
        f"{value:.4g}"
        if isinstance(value, float) and not value.is_integer()
        else str(value).removesuffix(".0")
    )


def with_unit(label: str, unit: str | None) -> str:
    return f"{label} ({unit})" if unit and unit != "1" else label


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def flattened(facts: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in facts.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}: ")
        elif isinstance(value, list | tuple):
            yield f"{prefix}{name}", ", ".join(map(str, value)) or "none"
        else:
            yield f"{prefix}{name}", "none" if value is None else str(value)
