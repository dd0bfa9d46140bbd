"""One system written in different ways, against M K G in NumPy."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.linalg import expm

import kinfold
from kinfold.errors import InputError
from kinfold.model import parse_model
from tests.analyses.lumping.models import course

TIMES = np.array([0.5, 1, 2, 4, 8, 24])
HEAD = """
time [h]
covariate WT [kg]
param kb = 2 > 0 ~ lognormal(median=2, cv=0.2)
param v0 = 10 [L] > 0
cl = 5 [L/h]
va = 0.3 [L/kg] * WT
vb = 0.2 [L/kg] * WT
vc = 0.1 [L/kg] * WT
qa = 4 [L/h]
qb = 6 [L/h]
qc = 2 [L/h]
"""
STATES = "".join(f"state {name} [mg]\n" for name in ("p", "a", "b", "c"))
OBSERVE = "observe y [mg/L] = p / v0 ~ lognormal(sd=0.1)\n"
FLOWS = f"""{HEAD}{STATES}{OBSERVE}
flow p -> out : cl * p / v0
flow p -> a : qa * (p / v0 - a / va)
flow p -> b : qb * (p / v0 - b / vb / kb)
flow p -> c : qc * (p / v0 - c / vc)
"""
TISSUES = "a' = qa * (p / v0 - a / va)\nb' = qb * (p / v0 - b / vb / kb)\nc' = qc * (p / v0 - c / vc)\n"
RETURNS = "+ qa * a / va + qb * b / vb / kb + qc * c / vc\n"
SUMMED = f"{HEAD}{STATES}{OBSERVE}{TISSUES}p' = -(cl + qa + qb + qc) * p / v0 {RETURNS}"
TOTAL = f"{HEAD}{STATES}{OBSERVE}{TISSUES}q = 17 [L/h]\np' = -q / v0 * p {RETURNS}"
CONCENTRATIONS = f"""{HEAD}{STATES.replace("mg", "mg/L")}
dose p : bioavailability=1 [L] / v0
p' = (qa * a + qb * b / kb + qc * c - (cl + qa + qb + qc) * p) / v0
a' = qa / va * (p - a)
b' = qb * (p - b / kb) / vb
c' = qc * p / vc - qc * c / vc
observe y [mg/L] = p ~ lognormal(sd=0.1)
"""


def table(weight=70, **columns):
    return pd.DataFrame([{"ID": 1, "TIME": 0, "AMT": 100, "WT": weight, **columns}])


def lumped(model, data=None, **options):
    model = parse_model(model) if isinstance(model, str) else model
    return kinfold.lump(model, table() if data is None else data, times=TIMES, draws=8, **options)


def curve(model, data, name="y"):
    return course(model, data, TIMES, name)


def expected(lumps, weight=70, kb=2):
    capacities, flows = np.array([10, 0.3 * weight, 0.2 * weight * kb, 0.1 * weight]), np.array([4, 6, 2])
    clearances = np.block([[-17, flows], [flows[:, None], -np.diag(flows)]])
    m = np.array([[state in lump for state in "pabc"] for lump in lumps], float)
    k = m @ (clearances / capacities) @ (capacities[:, None] * m.T / (m @ capacities))
    return [100 * expm(k * time)[0, 0] / 10 for time in TIMES]


@pytest.mark.parametrize("text", [SUMMED, TOTAL, CONCENTRATIONS], ids=["summed", "total", "concentrations"])
def test_every_style_gives_the_same_flows(text):
    result = lumped(text, merge="slow=a,b")
    assert result.groups == [["p"], ["a", "b"], ["c"]]
    assert result.rates["k_slow"].value == approx(10 / 49)
    assert curve(result.model, table(20)) == approx(expected(["p", "ab", "c"], 20), rel=1e-9)
    assert "flow out ->" not in result.model.to_text()


def test_a_concentration_keeps_its_name_and_the_meaning_of_its_dose():
    text = CONCENTRATIONS.replace("dose p : bioavailability=1 [L] / v0", "")
    model = lumped(text, merge="slow=a,b").model
    assert curve(model, table(AMT=10, CMT="p"), "p") == approx(expected(["p", "ab", "c"]), rel=1e-9)


def test_concentrations_stay_where_a_volume_changes():
    growing = pd.concat([table(), table(70, TIME=3, AMT=0), table(140, TIME=6, AMT=0)])
    assert "left as they are" in " ".join(lumped(CONCENTRATIONS, growing, merge="slow=a,b").warnings)


def test_the_model_is_written_at_its_values_and_the_prior_at_the_medians():
    result = lumped(parse_model(FLOWS).with_values({"kb": 8}), merge="slow=a,b")
    assert curve(result.model, table()) == approx(expected(["p", "ab", "c"], kb=8), rel=1e-9)
    assert (result.rates["k_slow"].value, result.rates["k_slow"].median) == approx((10 / 133, 10 / 49))
    errors = np.divide(expected(["p", "ab", "c"], kb=8), expected("pabc", kb=8)) - 1
    assert result.at_values.error == approx(abs(errors).mean())
    assert "At the model's own values" in " ".join(result.warnings)


def test_a_second_lumping_still_follows_weight_and_the_first_rate():
    first = lumped(FLOWS, merge="slow=a,b").model
    model = lumped(first, merge="rest=slow,c").model
    assert curve(model, table(20)) == approx(expected(["p", "abc"], 20), rel=1e-9)
    fitted = lumped(first.with_values({"k_slow": 10 / 133}), merge="rest=slow,c").model
    assert curve(fitted, table()) == approx(expected(["p", "abc"], kb=8), rel=1e-9)


def test_states_that_no_dose_reaches():
    text = FLOWS + "state d1 [mg]\nstate d2 [mg]\nflow d1 -> d2 : 2 [1/h] * d1\nflow d2 -> p : 0.5 [1/h] * d2"
    with pytest.raises(InputError, match="No dose in the table reaches d1, d2"):
        lumped(text, states=3, alone="p")
    result = lumped(text, merge="gut=d1,d2")
    assert result.rates["k_gut"].value == approx(1 / (1 / 2 + 1 / 0.5), rel=1e-5)
    assert "gut is unchecked" in " ".join(result.warnings)


def test_an_effect_compartment_is_no_outflow():
    text = FLOWS + "state e [mg]\ne' = 0.5 [1/h] * (a - e)"
    result = lumped(text, states=4, alone="p,c")
    assert result.groups == [["p"], ["a", "b"], ["c"], ["e"]]
    assert curve(result.model, table(), "efflux_a_b") == approx(10 / 49)
    assert curve(result.model, table(20)) == approx(expected(["p", "ab", "c"], 20), rel=1e-9)


def test_under_equal_shares_an_auc_is_that_of_the_output():
    result = lumped(FLOWS + "state auc [mg*h/L]\nauc' = y", merge="blood=p,c", inverse="moore-penrose")
    grid = np.linspace(0, 4, 4001)
    rows = kinfold.simulate(result.model, table(), times=grid, typical=True, output=["y", "auc"]).table
    assert rows.auc.iloc[-1] == approx(np.trapezoid(rows.y, rows.TIME), rel=1e-6)


def test_a_reduced_folder_is_a_model_that_warns_of_doses_it_was_not_checked_on(tmp_path):
    dose = pd.DataFrame({"ID": [1], "TIME": 0, "AMT": 50, "WT": 70})
    merge = {"portal": "spleen,pancreas,stomach,gut"}
    kinfold.lump("mavoglurant_pbpk", dose, times="1..24:1", merge=merge, draws=1, out=tmp_path / "reduced")
    assert kinfold.check(tmp_path / "reduced", dose).warnings == []
    (warning,) = kinfold.check(tmp_path / "reduced", dose.assign(CMT="gut")).warnings
    assert "only on doses into vein, and may be far off for those into portal" in warning
