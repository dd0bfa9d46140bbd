"""Which header goes by which name."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

# Each role, with the spellings that are tried when its own name is absent.
ROLES: Mapping[str, tuple[str, ...]] = {
    "ID": ("L1",),
    "TIME": (),
    "DV": ("OBSERVATION", "Y"),
    "AMT": ("AMOUNT",),
    "RATE": ("INFUSIONRATE",),
    "DUR": ("TINF", "INFUSIONDURATION"),
    "EVID": ("EVENTID",),
    "MDV": ("IGNOREDOBSERVATION",),
    "CMT": (),
    "II": ("INTERDOSEINTERVAL",),
    "ADDL": ("ADDITIONALDOSES",),
    "SS": ("STEADYSTATE",),
    "DVID": ("OBSERVATIONID", "YTYPE"),
    "CENS": ("CENSORING",),
    "LIMIT": (),
    "BLQ": (),
    "LLOQ": (),
    "DATE": (),
    "DAT1": (),
    "DAT2": (),
    "DAT3": (),
    # DATE is read in whichever order fits; this states that the month comes first.
    "MDY": (),
    "OCC": ("OCCASION",),
}
DATE_ROLES = ("DATE", "DAT1", "DAT2", "DAT3", "MDY")

_UNIT = re.compile(r"(.+)(?:\[([^\[\]]*)\]|\(([^()]*)\))", re.DOTALL)


@lru_cache(maxsize=4096)
def name_and_unit(header: str) -> tuple[str, str | None]:
    """`SCR [umol/L]` and `SCR (umol/L)` are the column SCR, in umol/L."""
    match = _UNIT.fullmatch(header)
    if match is None:
        return header, None
    return match[1].strip(), (match[2] or match[3] or "").strip() or None


def _synonyms(name: str) -> list[str]:
    """Labels as in NONMEM's $INPUT: `CONC=DV` is both. `RATE=DROP` is neither, but `DATE=DROP` is read."""
    labels = name.split("=")
    kept = [label for label in labels if label not in ("DROP", "SKIP")]
    if len(labels) != 2 or not all(label.isidentifier() for label in labels):
        return []
    return kept if kept == labels else [label for label in kept if label in DATE_ROLES]


@lru_cache(maxsize=4096)
def spelling(header: str) -> str:
    """The form in which a header is compared with a role's other spellings."""
    return re.sub(r"[\s_]", "", name_and_unit(header)[0]).upper()


class Headers:
    """Finds columns by name, without regard to case, following the user's mapping."""

    def __init__(self, written: Iterable[str], mapping: Mapping[str, str]) -> None:
        # As in `--column WT==70`. The column that `with_constants` adds for one goes by its name.
        self.constants = {name: column[1:].strip() for name, column in mapping.items() if column[:1] == "="}
        self.mapping = {
            name.upper(): name if name in self.constants else column for name, column in mapping.items()
        }
        self._by_name: dict[str, list[str]] = {}
        self._by_spelling: dict[str, list[str]] = {}
        for header in written:
            name = name_and_unit(header)[0].upper()
            for key in {header.upper(), name, *_synonyms(name)}:
                self._by_name.setdefault(key, []).append(header)
            self._by_spelling.setdefault(spelling(header), []).append(header)

    def called(self, name: str) -> list[str]:
        """The headers that have this name themselves."""
        return self._by_name.get(name.upper(), [])

    def playing(self, name: str, taken: Iterable[str] = ()) -> list[str]:
        """The candidates for a role or covariate. Columns named in `taken` answer to no other spelling."""
        name = name.upper()
        if name in self.mapping:
            return self.called(self.mapping[name])
        if name in self._by_name:
            return self._by_name[name]
        others = [header for other in ROLES.get(name, ()) for header in self._by_spelling.get(other, ())]
        if not others:
            return []
        claimed = {header for column in (*taken, *self.mapping.values()) for header in self.called(column)}
        return [header for header in others if header not in claimed]
