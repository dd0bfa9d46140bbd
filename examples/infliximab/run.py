"""The eight models of Konecki and others 2021 on a SIMULATED cohort."""

import sys

import kinfold
from examples.infliximab.cohort import cohort

MODELS = {
    letter: f"infliximab_{name}"
    for letter, name in zip(
        "ABCDEFGH",
        ("passot_2016", "ternant_2017", "ternant_2017_tld", "aubourg_2015",
         "buurman_2015", "dotan_2014", "fasanmade_2011", "xu_2012"),
        strict=True,
    )
}  # fmt: skip
_TWO, _FOUR = (dict.fromkeys(names.split(), 0.3) for names in ("eta_cl eta_v", "eta_cl eta_v1 eta_v2 eta_q"))
# ASSUMED, since these variances were not published. F's residual error is Konecki's stand-in.
ASSUMED = {
    MODELS["B"]: _TWO,
    MODELS["C"]: _TWO,
    MODELS["E"]: _FOUR,
    MODELS["F"]: _FOUR | {"sd_add": 0.8, "sd_prop": 0.22},
}


def evaluated(table, **options):
    return kinfold.evaluate(table, list(MODELS.values()), set=ASSUMED, target="3..7", **options)


if __name__ == "__main__":
    print(evaluated(cohort(), by="DISEASE", out=sys.argv[1]))
