"""Linear models are held to 1e-8, the promised 1e-9 with room for the instant before a dose."""

import numpy as np
import pytest
from scipy.special import lambertw

from kinfold import jit
from kinfold.errors import AnalysisError, InputError
from kinfold.simulation import exposure, simulate_exposure, simulate_replicates
from tests.simulation.models import BOLUS, RATE, dosed, prepared

MACHINE = jit.Machine()
DOSE = {"ID": 1, "TIME": 0, "AMT": 100}
ORAL = BOLUS.replace("state central", "state depot\nstate central\nflow depot -> central : 1.5 * depot")


def measures(text, rows, window, name="conc"):
    found = simulate_exposure(*prepared(text, rows), MACHINE, name, window, typical=True)
    return [values.item() for values in (found.auc, found.peak, found.peak_time, found.trough)]


def close(*expected):
    return pytest.approx(expected, rel=1e-8, abs=1e-12)


def test_the_window_holds_the_dose_at_its_start_and_not_that_at_its_end():
    left = np.exp(-RATE * 12)
    peak = 10 * (1 + left)
    found = measures(BOLUS, [DOSE | {"II": 12, "ADDL": 5}], (12, 24))
    assert found == close(peak * (1 - left) / RATE, peak, 12, peak * left)


def test_the_peak_of_an_oral_dose_is_found_between_the_rows():
    top = np.log(1.5 / RATE) / (1.5 - RATE)
    auc, peak, time, _ = measures(ORAL, [DOSE], (0, 1000))
    assert (auc, peak) == close(50, 10 * np.exp(-RATE * top))
    assert time == pytest.approx(top, rel=1e-6)


@pytest.mark.parametrize("length", [0.001, 1.37, 20])
def test_the_peak_of_an_infusion_is_at_its_end(length):
    _, peak, time, _ = measures(BOLUS, [DOSE | {"DUR": length}], (0, 24))
    assert peak == pytest.approx(50 / length * -np.expm1(-RATE * length), rel=1e-8)
    assert time == pytest.approx(length, rel=1e-6)


def test_a_brief_lagged_bolus_is_not_stepped_over():
    text = BOLUS.replace("cl_pop = 2", "cl_pop = 20000") + "dose central : lag=37.3"
    assert measures(text, [DOSE], (0, 168))[:3] == close(0.005, 10, 37.3)


@pytest.mark.parametrize("lag", [0, 5, 29])
def test_at_steady_state_the_area_of_an_interval_is_dose_over_clearance(lag):
    auc, peak, time, _ = measures(BOLUS + f"dose central : lag={lag}", [DOSE | {"II": 12, "SS": 1}], (0, 12))
    assert (auc, peak, time) == close(50, 10 / -np.expm1(-RATE * 12), lag % 12)


def test_a_steady_state_row_inside_the_window_loses_no_area():
    rows = [DOSE, DOSE | {"TIME": 6, "II": 12, "SS": 1}]
    assert measures(BOLUS, rows, (0, 18))[:1] == close(50 * -np.expm1(-RATE * 6) + 50)


def test_a_covariate_switch_is_a_jump_that_can_be_the_peak():
    text = BOLUS.replace("v_pop * exp", "v_pop * SIZE * exp") + "covariate SIZE"
    rows = [DOSE | {"SIZE": 1}, {"ID": 1, "TIME": 2, "SIZE": 1}, {"ID": 1, "TIME": 9, "SIZE": 0.1}]
    assert measures(text, rows, (0, 4))[1:3] == close(100 * np.exp(-RATE * 2), 2)


def test_saturable_elimination_follows_its_closed_form():
    text = BOLUS.replace("cl / v * central", "8 * central / (20 + central)")
    left = 20 * lambertw(5 * np.exp((100 - 8 * 15) / 20)).real
    area = (20 * (100 - left) + (100**2 - left**2) / 2) / 8
    assert measures(text, [DOSE], (0, 15), "central") == pytest.approx([area, 100, 0, left], rel=1e-5)


def test_periods_are_measured_apart_and_a_window_may_end_at_a_reset():
    rows = [DOSE | {"EVID": 1}, DOSE | {"TIME": 24, "EVID": 4}, DOSE | {"AMT": 200, "EVID": 4}]
    found = simulate_exposure(*prepared(BOLUS, rows), MACHINE, "conc", (0, 24), typical=True)
    assert found.period.tolist() == [1, 3]
    np.testing.assert_allclose(found.auc[0], np.array([50, 100]) * -np.expm1(-RATE * 24), rtol=1e-9)
    assert not found.warnings


def test_a_window_that_is_not_covered_is_never_shortened():
    model, events = prepared(BOLUS, [DOSE, DOSE | {"ID": "late", "TIME": 2}])
    found = simulate_exposure(model, events, MACHINE, "conc", (0, 24))
    assert found.subject.tolist() == [0]
    assert "ID late" in found.warnings[0]
    with pytest.raises(InputError, match="span a reset"):
        measures(BOLUS, [DOSE | {"EVID": 1}, DOSE | {"TIME": 12, "EVID": 4}], (0, 24))


def test_exposures_belong_to_the_subjects_that_are_simulated(monkeypatch):
    monkeypatch.setattr(exposure, "BATCH_VALUES", 300)
    model, events = prepared(BOLUS, dosed([1, 2, 3]))
    found = simulate_exposure(model, events, MACHINE, "conc", (0, 900), replicates=5, seed=3)
    drawn = simulate_replicates(model, events, MACHINE, replicates=5, seed=3, outputs=["cl", "v"]).outputs
    np.testing.assert_allclose(found.auc, 100 / drawn["cl"][:, ::3], rtol=1e-9)
    np.testing.assert_allclose(found.peak, 100 / drawn["v"][:, ::3], rtol=1e-9)


def test_an_undefined_quantity_has_no_exposure():
    with pytest.raises(AnalysisError, match="ID 1"):
        measures(ORAL + "logged = log(conc)", [DOSE], (0, 24), "logged")


def test_a_saturable_steady_state_eliminates_one_dose_in_each_interval():
    text = ORAL.replace("cl / v * central", "loss") + "loss = 12 * central / (20 + central)"
    assert measures(text, [DOSE | {"II": 12, "SS": 1}], (0, 12), "loss")[0] == pytest.approx(100, rel=1e-5)
