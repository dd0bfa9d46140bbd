"""No command lets the placeholder of an unknown number reach its result."""

import pandas as pd
import pytest

import kinfold

TEXT = """
time [h]
param cl = 3 [L/h] > 0
param v = 30 [L] > 0
random eta ~ normal(sd=0.3) on cl
unknown eta "not published"
state a [mg]
state b [mg]
state c [mg]
flow a -> out : cl / v * a
for other in b, c
  flow a -> {other} : (a - {other}) / 2 [h]
end
observe y [mg/L] = a / v ~ lognormal(sd=0.1)
"""
MODEL = kinfold.parse_model(TEXT)
DATA = pd.DataFrame({"ID": 1, "TIME": [0, 1, 4, 9], "AMT": [100, 0, 0, 0], "DV": [None, 2, 1, 0.7]})
OPTIONS = {
    "simulate": {},
    "fit": {"estimate": False},
    "lump": {"states": 2},
    "sensitivity": {},
    "scale": {"ages": "5"},
    "individual": {},
}


@pytest.mark.parametrize("command", OPTIONS)
def test_it_is_refused_until_it_is_set(command):
    with pytest.raises(kinfold.InputError, match="--set eta="):
        getattr(kinfold, command)(MODEL, DATA, **OPTIONS[command])
    found = getattr(kinfold, command)(MODEL, DATA, set={"eta": 0.3}, **OPTIONS[command])
    assert not found.model.caveats


def test_a_typical_prediction_needs_no_variance():
    assert kinfold.simulate(MODEL, DATA, typical=True).table.PRED[0] == pytest.approx(100 / 30)


def test_a_reduced_model_keeps_its_marks():
    model = kinfold.parse_model(TEXT.replace("unknown eta", "assumed v"))
    assert [caveat.name for caveat in kinfold.lump(model, DATA, states=2).model.caveats] == ["v"]
