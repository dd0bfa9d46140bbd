from kinfold import jit
from kinfold.simulation import extrapolation_warnings, validity_warnings
from tests.simulation.models import BOLUS, dosed, prepared


def warnings(text, rows):
    return list(validity_warnings(*prepared(text, rows), jit.Machine()))


def test_an_added_steady_state_warns_only_in_a_model_that_is_not_linear():
    rows = [{"ID": 1, "TIME": time, "AMT": 10, "II": 24, "SS": kind} for time, kind in ((0, 1), (8, 2))]
    assert not warnings(BOLUS, rows)
    (warning,) = warnings(BOLUS.replace("cl / v * central", "central / (1 + central)"), rows)
    assert "SS is 2" in warning
    assert "row 3" in warning


def test_a_definition_outside_its_range_is_named_with_its_row():
    text = BOLUS + "covariate WT\nsize = WT / 70 range 0.5 .. 2"
    (warning,) = warnings(text, [row | {"WT": 70 / row["ID"]} for row in dosed([1, 10])])
    assert "size is outside" in warning
    assert "0.1 at" in warning
    assert "ID 10" in warning


def test_a_value_beyond_both_its_ranges_is_named_once():
    text = BOLUS + 'covariate WT range 40 .. 120\nseen "WT" range 50 .. 90'
    for weight, further in ((20, 0), (45, 1)):
        model, events = prepared(text, [row | {"WT": weight} for row in dosed()])
        assert len(list(extrapolation_warnings(model, events))) == further
        assert any("it is 20." in each for each in events.warnings) != further


def test_any_column_beyond_what_was_fitted_warns():
    text = BOLUS + 'seen "AGE" range 20 .. 60\nseen "FORM" in {"tablet"}\nseen "WT" range 50 .. 90'
    rows = [row | {"age": 4, "FORM": "syrup", "WT": 90} for row in dosed()]
    age, form = extrapolation_warnings(*prepared(text, rows))
    assert "(20 .. 60)" in age
    assert "syrup" in form
