"""What kind of event each row is."""

from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.data.fields import Fields

_OTHER_CODES = {
    5: "rxode2's replacement of an amount",
    6: "rxode2's multiplication of an amount",
    7: "rxode2's phantom dose for a transit model",
    8: "mrgsolve's replacement of an amount",
}


@dataclass(frozen=True)
class Kinds:
    observation: Flags
    dose: Flags
    reset: Flags
    # The state, from 1, that an old rxode2 code such as 101 names; 0 on other rows. None if there is none.
    coded_state: Floats | None = None


def read_kinds(fields: Fields) -> Kinds:
    roles, size = fields.roles, len(fields.table)
    given = {}
    for role in ("AMT", "SS", "RATE", "II", "ADDL"):
        if role in roles:
            # II may be written as a clock time, and is checked where it is parsed.
            if role != "II":
                roles[role].refuse_text(roles[role].cells.unreadable)
            given[role] = roles[role].filled
    never = np.zeros(size, np.bool_)
    implied = given.get("AMT", never) | given.get("SS", never)
    kinds = _from_codes(fields, implied) if "EVID" in roles else Kinds(~implied, implied, never)

    for role, flags in given.items():
        stray = flags & ~kinds.dose
        if role == "II" and len(roles[role].cells.unreadable):
            stray &= roles[role].cells.texts.matching(lambda label: label.strip("0:"))
        roles[role].refuse(
            stray,
            "on a row that is not a dose. Set it to 0, or make the row a dose. "
            f"If the column means something else, leave it unread with --column {role}=",
        )
    return kinds


def _from_codes(fields: Fields, implied: Flags) -> Kinds:
    field = fields.roles["EVID"]
    evid = field.numbers()
    if field.cells.missing.any():
        evid = np.where(field.cells.missing, implied, evid)
    observation, reset = evid == 0, (evid == 3) | (evid == 4)
    dose = (evid == 1) | (evid == 4)
    unusual = ~(observation | dose | reset | (evid == 2))
    if not unusual.any():
        return Kinds(observation, dose, reset)

    bolus = unusual & (evid % 100 == 1) & (evid > 100) & (evid < 10_000)
    refused = (unusual & ~bolus).nonzero()[0]
    if len(refused):
        code = evid[refused[0]]
        name = _OTHER_CODES.get(code, "an old rxode2 infusion code" if code > 10_000 else "no known event")
        field.refuse(refused, f"which is {name}. Use 0 (sample), 1 (dose), 2 (other), 3 (reset) or 4 (both).")
    field.refuse(bolus & ~implied, "an old rxode2 code for a bolus, but the row has no AMT.")
    return Kinds(observation, dose | bolus, reset, np.where(bolus, evid // 100, 0))
