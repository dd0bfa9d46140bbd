"""A SIMULATED crossover of three extended-release tablets and an infusion. No real subject is here."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import kinfold

HOURS = [0.5, 1, 1.5, 2, 3, 4, 6, 8, 10, 12, 16, 24, 36]
MINUTES = [15, 30, 60, 90, 120, 180, 240, 360, 480, 720, 960]
# All ASSUMED. In hours: when 63% of each tablet has dissolved, on a Weibull curve. `new` is never given.
SCALES = {"fast": 1.5, "medium": 3.0, "slow": 5.0, "new": 2.2}
SHAPE, SLOPE, TIME_SCALE = 1.3, 0.8, 0.5
DOSE, INFUSION, SUBJECTS, VESSELS, SD_OF_VESSELS = 100, 0.25, 12, 6, 0.02

MODEL = Path(__file__).with_name("model.kin")
# So that SLOPE * dissolved(TIME_SCALE * t) is absorbed.
_TABLET = f"""
covariate SCALE [h]
state tablet [mg]
dose tablet : bioavailability={SLOPE}
pace = {TIME_SCALE} / SCALE
flow tablet -> central : {SHAPE} * pace * (pace * t)^{SHAPE - 1:g} * tablet
"""


def truth():
    return kinfold.parse_model(MODEL.read_text("utf-8") + _TABLET)


def study(seed=1):
    """The tables, by the names of their files."""
    # One table, so that a subject keeps its clearance and volume in all periods.
    design = _grid(ID=range(1, SUBJECTS + 1), FORM=["fast", "medium", "slow", "IV"], TIME=[0, *HOURS])
    dosed, infused = design.TIME == 0, design.FORM == "IV"
    design = design.assign(AMT=DOSE * dosed, DUR=INFUSION * (dosed & infused))
    rows = design.assign(
        EVID=4 * dosed, CMT=np.where(infused, "central", "tablet"), SCALE=design.FORM.map(SCALES).fillna(1)
    )
    levels = kinfold.simulate(truth(), rows, seed=seed).table.DV.where(~dosed)
    given = design.assign(DV=levels.map("{:.3g}".format).astype(float))
    plasma = given[~infused].drop(columns="DUR")
    means = plasma.dropna().groupby(["FORM", "TIME"], as_index=False).DV.mean().round(4)

    tests = _grid(FORM=SCALES, VESSEL=range(1, VESSELS + 1), TIME=MINUTES)
    shares = -np.expm1(-((tests.TIME / 60 / tests.FORM.map(SCALES)) ** SHAPE))
    errors = np.random.default_rng(seed).normal(1, SD_OF_VESSELS, len(tests))
    dissolution = tests.assign(DISSOLVED=(100 * shares * errors).round(1))

    units = {"TIME": "TIME [h]", "AMT": "AMT [mg]", "DUR": "DUR [h]", "DV": "DV [mg/L]"}
    in_vivo = {"plasma": plasma, "infusion": given[infused], "means": means, "crossover": given}
    tables = {name: table.rename(columns=units) for name, table in in_vivo.items()}
    return tables | {"dissolution": dissolution.rename(columns={"TIME": "TIME [min]"})}


def _grid(**columns):
    return pd.MultiIndex.from_product(columns.values(), names=list(columns)).to_frame(index=False)


def write(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MODEL.name).write_text(MODEL.read_text("utf-8"), "utf-8")
    for name, table in study().items():
        table.to_csv(folder / f"{name}.csv", index=False)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
