import numpy as np
import pytest
from numpy.testing import assert_allclose

from kinfold.diagnostics.bins import bin_starts
from kinfold.diagnostics.vpc import corrected
from tests.diagnostics.studies import BOLUS, censored, design, diagnosed, simulated


def inside(table):
    return table.observed.between(table.simulated_lower, table.simulated_upper).mean()


def test_observed_percentiles_are_the_datas():
    table = simulated(BOLUS, design(30))
    vpc = diagnosed(BOLUS, table).vpc
    assert set(zip(vpc.axis, vpc.correction, strict=True)) == {("time", "none")}
    assert_allclose(vpc.observed, table.query("EVID == 0").groupby("TIME").DV.quantile([0.05, 0.5, 0.95]))


def test_the_true_model_passes_and_a_wrong_one_fails():
    table = simulated(BOLUS, design(200, amounts=(10, 100, 1000)))
    right, wrong = (diagnosed(text, table).vpc for text in (BOLUS, BOLUS.replace("v_pop = 30", "v_pop = 20")))
    assert set(right.correction) == {"ratio"}
    assert inside(right) > 0.75
    assert inside(wrong) < 0.4
    # Uncorrected, the doses alone would spread the samples a hundredfold.
    assert right.observed[2] / right.observed[0] < 3


def test_correction_moves_values_to_the_bins_median_prediction():
    values, typical = np.array([[3.0], [4], [6]]), np.array([2.0, 4, 8])
    assert corrected(values, typical, "ratio").ravel().tolist() == [6, 4, 3]
    assert corrected(values, typical, "difference").ravel().tolist() == [5, 4, 2]


def test_logged_dv_is_corrected_by_a_difference():
    text = BOLUS.replace("conc [mg/L] = central / v ~ lognormal", "y = log(central / v / 1 [mg/L]) ~ normal")
    assert set(diagnosed(text, simulated(text, design(amounts=(1e3, 1e4)))).vpc.correction) == {"difference"}


def test_samples_without_a_prediction_to_correct_by_are_counted():
    text = BOLUS.replace("lognormal(sd=s)", "normal(sd=0.1 [mg/L])")
    (check,) = diagnosed(text, simulated(text, design(amounts=(0, 100)))).checks
    assert (check.left_out, len(check.samples)) == (60, 60)


def test_censoring_hides_only_the_percentiles_that_it_touches():
    table = simulated(BOLUS, design(100))
    whole, vpc = diagnosed(BOLUS, table).vpc, diagnosed(BOLUS, censored(table, 1.0)).vpc
    below, percentiles = vpc[vpc.statistic == "below"], vpc[vpc.statistic != "below"]
    known = percentiles.observed.notna().to_numpy()
    assert not known.all()
    assert_allclose(percentiles.observed[known], whole.observed[known])
    assert (whole.observed[~known] < 1.05).all()
    assert_allclose(percentiles.simulated, whole.simulated)
    assert_allclose(below.observed, (table.DV < 1)[table.EVID == 0].groupby(table.TIME).mean())
    assert inside(below) > 0.8


def test_repeated_doses_add_a_check_against_time_after_dose():
    table = design(times=(1, 5, 13, 17))
    table = table.assign(II=12 * (table.AMT > 0), ADDL=1 * (table.AMT > 0))
    vpc = diagnosed(BOLUS, simulated(BOLUS, table)).vpc
    middles = vpc.groupby(["axis", "correction"]).middle.unique().map(list).to_dict()
    assert middles == {("time", "none"): [1, 5, 13, 17], ("tad", "ratio"): [1, 5]}


def test_bins_keep_the_clusters_around_nominal_times():
    nominal = np.repeat([0.5, 1, 2, 4, 8, 24], [30, 20, 45, 30, 25, 12])
    times = np.sort(nominal * np.random.default_rng(0).uniform(0.95, 1.05, len(nominal)))
    assert {0, 30, 50, 95, 125, 150} <= set(bin_starts(times))


@pytest.mark.parametrize("count", [1, 9, 25, 150, 50_000])
def test_bins_are_few_and_never_split_equal_times(count):
    times = np.sort(np.random.default_rng(0).exponential(5, count).round(1))
    starts = np.array(bin_starts(times))
    assert len(starts) <= 25
    assert np.diff(starts, append=count).min() >= min(10, count)
    assert (times[starts[1:]] > times[starts[1:] - 1]).all()


def test_dose_normalising_divides_by_the_latest_dose():
    table = design(30, periods=2, amounts=(10, 100, 1000))
    table = simulated(BOLUS, table.assign(AMT=table.AMT * table.OCC))
    vpc = diagnosed(BOLUS, table, dose_normalised=True).vpc
    per_dose = (table.DV / table.groupby(["ID", "OCC"]).AMT.transform("max"))[table.EVID == 0]
    assert set(vpc.correction) == {"dose"}
    assert_allclose(vpc.observed, per_dose.groupby(table.TIME).quantile([0.05, 0.5, 0.95]))
    assert inside(vpc) > 0.75


@pytest.mark.parametrize("function", ["log", "log10"])
def test_dose_normalising_a_logged_dv_subtracts(function):
    text = BOLUS.replace(
        "conc [mg/L] = central / v ~ lognormal", f"y = {function}(central / v / 1 [mg/L]) ~ normal"
    )
    table = simulated(text, design(30, amounts=(10, 1000)))
    per_dose = (table.DV - getattr(np, function)(table.groupby("ID").AMT.transform("max")))[table.EVID == 0]
    vpc = diagnosed(text, table, dose_normalised=True).vpc
    assert_allclose(vpc.observed, per_dose.groupby(table.TIME).quantile([0.05, 0.5, 0.95]))


def test_nine_in_ten_samples_lie_in_their_own_interval_even_if_censored():
    table = simulated(BOLUS, design(400))
    # A subject's samples move together, so the share's SD is up to sqrt(0.09 / 400) = 0.015.
    for rows in (table, censored(table, table.DV.median())):
        assert diagnosed(BOLUS, rows).coverage == {"conc": pytest.approx(0.9, abs=0.03)}
    assert diagnosed(BOLUS.replace("v_pop = 30", "v_pop = 20"), table).coverage["conc"] < 0.8
