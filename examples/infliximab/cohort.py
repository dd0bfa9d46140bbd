"""A SIMULATED cohort with the counts, medians and ranges of Konecki and others 2021, Table 2.

The distributions, albumin, HBI and the schedules are assumed. No real patient is in it.
"""

import sys

import numpy as np
import pandas as pd

import kinfold

TRUTH = "infliximab_passot_2016"
DISEASES = {"CD": 116, "UC": 18, "AS": 17, "PsA": 3, "RA": 3}
UNITS = {"TIME": "day", "AMT": "mg", "DUR": "h", "DV": "mg/L", "AGE": "year", "WT": "kg", "ALB": "g/L"}


def design(count=157, seed=1):
    """Infusions at weeks 0, 2 and 6 and then every 4, 6 or 8, with troughs before the last few."""
    random, rows = np.random.default_rng(seed), []
    diseases = np.resize(np.repeat(list(DISEASES), list(DISEASES.values())), count)
    for number, disease in enumerate(diseases, 1):
        z = random.standard_normal(4)
        male, antibodies, methotrexate, thiopurine = random.random(4) < [0.478, 0.076, 0.197, 0.35 / 0.803]
        weight = np.clip(68 * np.exp(0.25 * z[0]), 24, 150).round(1)
        patient = {
            "AGE": np.clip(39.5 * np.exp(0.4 * z[1]), 8.5, 87.7).round(1),
            "WT": weight,
            "ALB": np.clip(40 + 4 * z[2], 25, 52).round(1),
            "HBI": random.poisson(3),
            "SEX": "male" if male else "female",
            "DISEASE": disease,
            "ADA": "yes" if antibodies else "no",
            "MTX": "yes" if methotrexate else "no",
            "IMM": "yes" if methotrexate or thiopurine else "no",
        }
        dose = np.clip(round(6 * weight, -1), 180, 1000)
        interval = random.choice([28, 42, 56], p=[0.25, 0.35, 0.4])
        infusions = int(np.clip(round(23 + 9 * z[3]), 9, 45))
        sampled = random.choice(range(1, 7), p=[0.28, 0.26, 0.19, 0.14, 0.08, 0.05])
        for k, day in enumerate([0, 14, *(42 + interval * np.arange(infusions - 2))]):
            for amount in (0, dose) if k >= infusions - sampled else (dose,):
                event = {"ID": number, "TIME": day, "AMT": amount, "DUR": 2 * bool(amount), "DV": np.nan}
                rows.append(event | patient | {"MAINTENANCE": "yes" if day >= 42 else "no"})
    return pd.DataFrame(rows)


def cohort(count=157, seed=1):
    """Levels are drawn from Passot's model. All are kept, even those that its error makes negative."""
    table = design(count, seed)
    table["DV"] = kinfold.simulate(TRUTH, table, units=UNITS, seed=seed).table["DV"].where(table.AMT == 0)
    return table.rename(columns={name: f"{name} [{unit}]" for name, unit in UNITS.items()})


if __name__ == "__main__":
    with open(sys.argv[1], "w", newline="") as file:
        file.write("# SIMULATED from infliximab_passot_2016. These are not real patients.\n")
        cohort().round(2).to_csv(file, index=False)
