"""Names for columns that must stand beside others."""

from collections.abc import Iterable


def moved_aside(names: Iterable[str], reserved: Iterable[str], suffix: str) -> dict[str, str]:
    """A free name for each of `names` that is reserved. Case is ignored, as it is when a table is read."""
    names, clashes = list(names), {name.upper() for name in reserved}
    taken = clashes | {name.upper() for name in names}
    moved = {}
    for name in names:
        if name.upper() in clashes:
            moved[name] = name
            while moved[name].upper() in taken:
                moved[name] += suffix
            taken.add(moved[name].upper())
    return moved
