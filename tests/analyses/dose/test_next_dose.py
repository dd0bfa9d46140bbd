import numpy as np
import pytest

from tests.analyses.dose.patients import advised, chart, chart_of, dosed, infused, kinds

EXACT = {"set": ["eta_cl=0", "eta_v=0"]}
WEEK = tuple(range(0, 168, 12))


def test_a_patient_on_target_goes_on_as_before():
    advice = advised(chart_of(4, WEEK))
    plan = advice.next_dose
    assert (advice.best.amount, advice.best.interval) == (1000, 12) and not advice.guards
    assert (plan.time, plan.amount, plan.wait, plan.held, plan.loading) == (168, 1000, 0.5, 0, False)
    assert advice.current.probability == advice.best.probability
    assert advice.current.concentration.median == pytest.approx(infused(4, 50, 167.5, WEEK), rel=0.02)


def test_a_high_level_is_waited_out():
    advice = advised(chart(doses=WEEK, amount=2500), **EXACT, target="auc24=480..520")
    trough, plan = advice.best.exposure["trough"].median, advice.next_dose
    excess = [infused(4, 50, plan.time - early, WEEK, 2500) - trough for early in (0, 1)]
    assert plan.held > 0 and plan.amount == 1000 and excess[0] <= 0.1 * 500 / 24 < excess[1]


def test_a_low_level_gets_a_larger_first_dose_within_the_steady_peak():
    table = chart([(0, np.nan)], doses=())
    advice = advised(table, **EXACT, target="auc24=480..520", intervals=12, infusion=1)
    peak, plan = advice.best.exposure["peak"].median, advice.next_dose
    assert (plan.time, plan.loading, advice.current) == (0, True, None)
    assert infused(4, 50, 1, [0], plan.amount) <= peak < infused(4, 50, 1, [0], plan.amount + 250)


def test_the_path_follows_the_closed_form():
    plan = advised(chart([(0, np.nan)], doses=()), **EXACT, amounts=1000, intervals=12, infusion=1).next_dose
    troughs = [infused(4, 50, 12 * k, WEEK) for k in (1, 2, 3)]
    assert [step.trough.median for step in plan.path] == pytest.approx(troughs)
    assert plan.time_to_steady_state == 12 * np.ceil(np.log(10) / 0.08 / 12)


def test_the_next_dose_is_neither_in_the_past_nor_during_an_infusion():
    late = advised(chart_of(4), at=70)
    assert late.next_dose.time == 70 and "overdue" in kinds(late)
    running = chart(doses=(0, 12)).assign(DUR=[1, 30], AMT=[1000, 500])
    assert advised(running, **EXACT, infusion=1, max_change=10).next_dose.time >= 42


def test_a_level_that_does_not_fall_is_a_reason_to_hold():
    options = {"target": "auc24=0.1..1e9", "amounts": 0.1, "intervals": 1, "infusion": 1, "max_change": 1e9}
    advice = advised(chart(), **EXACT, **options)
    assert not advice.recommended and kinds(advice)["hold"].objects


def test_the_next_sample_removes_the_variance_that_it_promises():
    table, options = chart([(0, np.nan)], doses=()), {"amounts": 1000, "intervals": 12, "infusion": 1}
    sample = advised(table, **options, min_probability=0.1).next_sample
    a, b, noise = np.random.default_rng(1).standard_normal((3, 100_000))
    logged = np.log(infused(4 * np.exp(0.3 * a), 50 * np.exp(0.2 * b), sample.time, WEEK)) + 0.1 * noise
    assert sample.when.startswith("just before")
    assert sample.variance_removed == pytest.approx(np.corrcoef(a, logged)[0, 1] ** 2, abs=0.03)


def test_without_a_recommendation_a_toxic_regimen_is_not_taken_to_go_on():
    advice = advised(chart_of(1.8, WEEK, 2000))
    assert not advice.recommended and "excess" in kinds(advice)
    assert (advice.next_sample.time, advice.next_sample.when) == (168, "just before any further dose")


@pytest.mark.parametrize(
    ("doses", "interval"),
    [((0, 11.5, 24.4, 36), 12), ((0, 12, 24, 48), 12), ((0, 8, 16, 40, 64), 24), ((5,), None)],
)
def test_the_present_interval_is_inferred(doses, interval):
    assert advised(chart(doses=doses)).current.interval == interval


def test_the_course_has_the_closed_form_with_changing_weight():
    table = chart([(30, np.nan)], WT=[70, 70, 70, 105.0])
    result = dosed(table, **EXACT, at=33)
    course, plan = result.course("A"), result.subjects["A"].next_dose
    assert course.given == 3 and course.dose_times[3] == plan.time and course.now == 33
    early, late = course.time <= 24, (course.time >= 30) & (course.time <= plan.time)
    assert course.patient.median[early] == pytest.approx(
        [infused(4, 50, t, (0, 12)) for t in course.time[early]], abs=1e-6
    )
    # The next row's weight holds from 24 h, and the last one from then on.
    start = infused(4, 50, 24, (0, 12))
    exact = [start * np.exp(-0.12 * (t - 24)) + infused(6, 50, t, [24]) for t in course.time[late]]
    assert course.patient.upper[late] == pytest.approx(exact)


def test_the_patients_band_lies_within_the_populations():
    result = dosed(chart_of(4))
    course = result.course("A", result.subjects["A"].regimens[0])
    at = course.time.searchsorted(course.level_times[1])
    assert course.population.lower[at] < course.patient.lower[at] < course.levels[1]
    assert course.levels[1] < course.patient.upper[at] < course.population.upper[at]
