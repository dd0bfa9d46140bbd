"""`release` as a user calls it, on inputs that are known."""

import json

import numpy as np
import pandas as pd
import pytest

import kinfold
from benchmarks.release import (
    DAY,
    EXENATIDE,
    LINEAR,
    WEEKS,
    estimated,
    first_order_levels,
    paper_levels,
    table,
    with_student_noise,
)
from kinfold import InputError, parse_model, release
from kinfold.model import Uncertainty

CLEAN = table(DAY, first_order_levels(DAY), 100)
STUDENT = parse_model(LINEAR.to_text().replace("lognormal(sd=noise", "student(df=4, scale=noise * conc"))
SHAPES = {
    "burst": lambda t: 1 - 0.4 * np.exp(-4 * t) - 0.6 * np.exp(-0.15 * t),
    "two peaks": lambda t: 1 - 0.5 * np.exp(-((t / 1.5) ** 2)) - 0.5 * np.exp(-((t / 9) ** 5)),
    "lag": lambda t: 1 - np.exp(-0.5 * np.maximum(t - 1.7, 0)),
    "plateau": lambda t: np.minimum(t / 7, 1),
}


def convolved(absorbed, times=DAY, k=0.2):
    edges = np.linspace(0, times[-1], 12_001)
    ages = times[:, None] - (edges[1:] + edges[:-1]) / 2
    return 10 * (np.exp(-k * ages) * (ages > 0)) @ np.diff(absorbed(edges))


def at(found, name, times, end="median"):
    return np.interp(times, found.time, found[name][end])


def holds(interval, value):
    return interval.lower < value < interval.upper


def test_a_first_order_input_is_recovered_with_its_measures():
    times = np.arange(1, 97) / 4
    result = release(LINEAR, table(times, first_order_levels(times), 100), burst="1h", set={"noise": 0.03})
    found = result.subjects["1"]
    assert at(found, "absorbed", [1, 2, 4]) / 100 == pytest.approx([0.631, 0.864, 0.981], abs=0.005)
    assert at(found, "rate", [1, 2]) == pytest.approx(100 * np.exp([-1, -2]), rel=0.03)
    for name, value in {"bioavailability": 1, "burst": 0.632, "t50": np.log(2), "t90": np.log(10)}.items():
        assert holds(found[name], value)
    assert (result.converged, found.method.map, found.time[0], found.time[-1]) == (True, "convolution", 0, 24)
    assert len(found.time) >= 200


def test_the_chains_agree_with_importance_sampling():
    times = DAY[[1, 4, 7, 9, 12]]
    rows = table(times, convolved(SHAPES["burst"], times), 100)
    found = estimated(LINEAR.with_values({"noise": 0.3}), rows)
    problem, prior, generator = found.mode.problem, found.mode.problem.smoothness, np.random.default_rng(1)
    # Student's distribution around the draws, for all but the modes that only the prior informs.
    head, count = np.column_stack([found.points[:, :6], found.points[:, -1]]), 100_000
    steps = generator.normal(size=(count, 7)) / np.sqrt(generator.chisquare(4, (count, 1)) / 4)
    drawn = head.mean(0) + steps @ np.linalg.cholesky(np.cov(head.T)).T
    tau = np.exp(np.clip(drawn[:, -1], -30, 10))
    points = np.hstack([drawn[:, :6], generator.normal(size=(count, 14)) / np.sqrt(tau)[:, None]])
    rates = problem.rates(points)
    misfit = np.log(rates @ found.mode.surrogate.response.T / rows.DV.to_numpy()[1:]) / 0.3
    squares = (misfit**2).sum(1) + (points @ problem.fixed_precision * points).sum(1)
    logs = -(squares + tau * (points[:, 2:6] ** 2).sum(1)) / 2 + 2 * np.log(tau) - prior.rate * tau
    logs += 5.5 * np.log1p((steps**2).sum(1) / 4) - prior.floor / tau
    weights = np.exp(logs - logs.max())
    total = np.log(rates @ found.design.grid.areas(times[-1:])[0])
    for own, other in ((np.log(found.fractions(times[-1:])), total), (found.points[:, -1], np.log(tau))):
        mean = np.average(other, weights=weights)
        sd = np.sqrt(np.average((other - mean) ** 2, weights=weights))
        assert (own.mean(), own.std()) == pytest.approx((mean, sd), abs=0.12 * sd)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_band_holds_the_amount(shape):
    noisy = convolved(SHAPES[shape]) * np.random.default_rng(1).lognormal(0, 0.1, (8, len(DAY)))
    rows = pd.concat(table(DAY, levels, 100, subject) for subject, levels in enumerate(noisy))
    result = release(LINEAR, rows.assign(CENS=(rows.DV < 0.02) * 1, DV=rows.DV.clip(0.02)))
    true, shares = 100 * SHAPES[shape](DAY), []
    for found in result.subjects.values():
        # No positive input is exactly 0 during a lag.
        shares.append(
            (at(found, "absorbed", DAY, "lower") < true + 0.1) & (true < at(found, "absorbed", DAY, "upper"))
        )
    assert result.converged
    assert np.mean(shares) >= 0.85


@pytest.mark.parametrize(("shape", "times"), [("lag", DAY), ("burst", DAY[1:])])
def test_a_level_beside_an_abrupt_turn_is_not_taken_for_an_outlier(shape, times):
    levels = convolved(SHAPES[shape], times)
    rows = table(times, levels, 100)
    result = release(STUDENT, rows.assign(CENS=(rows.DV < 0.02) * 1, DV=rows.DV.clip(0.02)))
    measured = levels > 0.02
    assert result.converged
    assert np.array(result.subjects["1"].fit.predicted.median)[measured] == pytest.approx(
        levels[measured], rel=0.1
    )


def test_students_own_tails_are_not_remarked_on_but_a_wild_level_is():
    times, generator = np.arange(1, 49) / 2, np.random.default_rng(1)
    noisy = [with_student_noise(first_order_levels(times), generator) for _ in range(8)]
    # Half of such subjects have a level beyond 4 times the scale.
    assert sum(abs(levels / first_order_levels(times) - 1).max() > 0.4 for levels in noisy) >= 3
    noisy[0][20] *= 5
    rows = pd.concat(table(times, levels, 100, subject) for subject, levels in enumerate(noisy))
    (warning,), *others = (
        each.warnings for each in release(STUDENT, rows, posterior=False).subjects.values()
    )
    assert "explains 1 of the 48 levels" in warning and "iloc[21]" in warning and not any(others)


def test_the_band_widens_where_there_are_no_levels():
    def width(times, when, last=None):
        rows = table(times, convolved(lambda t: t / 100, times, 2), 100)
        rows = pd.concat([rows, pd.DataFrame({"ID": 1, "TIME": [last or 24], "AMT": 0})])
        result = release(LINEAR, rows, set={"k": 2})
        found = result.subjects["1"]
        assert found.absorbed.upper[-1] <= 100 + 1e-9
        return at(found, "rate", when, "upper") - at(found, "rate", when, "lower"), result.warnings

    hourly = np.arange(1.0, 25)
    assert width(hourly[(hourly < 5) | (hourly > 20)], 12)[0] > 2 * width(hourly, 12)[0]
    after, warnings = width(hourly, 36, last=48)
    assert after > 4 * width(hourly, 12)[0]
    assert any("nothing is known" in each for each in warnings)


def test_several_doses_add_their_inputs():
    times = np.concatenate([DAY[:-2], 12 + DAY[1::2], 24 + DAY])
    times.sort()
    levels = sum(
        share * first_order_levels(np.maximum(times - start, 0))
        for start, share in ((0, 1), (12, 1), (24, 0.5))
    )
    rows = table(times, levels, 100).assign(II=0.0, ADDL=0)
    rows.loc[0, ["II", "ADDL"]] = 12, 1
    rows = pd.concat([rows, pd.DataFrame({"ID": 1, "TIME": [24], "AMT": 50})]).sort_values(
        "TIME", kind="stable"
    )
    found = release(LINEAR, rows).subjects["1"]
    assert at(found, "absorbed", [11, 23, 48]) == pytest.approx([100, 200, 250], rel=0.03)
    assert holds(found.bioavailability, 1)


def test_a_dose_enters_a_state_only_if_cmt_names_it():
    rows = table(DAY, first_order_levels(DAY) + 2 * np.exp(-0.2 * DAY), 100)
    rows = pd.concat([pd.DataFrame({"ID": 1, "TIME": [0], "AMT": 20, "CMT": "central"}), rows])
    found = release(LINEAR, rows).subjects["1"]
    assert (found.dose, found.bioavailability.median) == pytest.approx((100, 1), rel=0.03)
    assert kinfold.check(LINEAR, rows).doses == 2


def test_units_and_a_late_start_change_nothing_but_the_numbers():
    model = parse_model(LINEAR.to_text().replace("u [mg/h]", "u [ug/min]"))
    rows = CLEAN.assign(TIME=CLEAN.TIME + 5, AMT=CLEAN.AMT / 1000)
    result = release(model, rows, units={"AMT": "g"}, posterior=False)
    found, plain = result.subjects["1"], release(LINEAR, CLEAN, posterior=False).subjects["1"]
    assert (result.units, result.converged) == ({"time": "h", "rate": "ug/min", "amount": "ug"}, None)
    assert at(found, "rate", 6) == pytest.approx(at(plain, "rate", 1) * 1000 / 60, rel=1e-3)
    assert (found.absorbed.median[-1], found.t50.median) == pytest.approx(
        (1000 * plain.absorbed.median[-1], plain.t50.median), rel=1e-3
    )


def test_a_fits_uncertainty_widens_the_band():
    model = LINEAR.with_estimates({}, {}, {}, Uncertainty(("v",), np.array([[2.0**2]])))
    carried, held = (
        release(model, CLEAN, typical=each).subjects["1"].bioavailability for each in (False, True)
    )
    # The amount is in proportion to the volume.
    widths = [np.log(each.upper / each.lower) / 3.92 for each in (carried, held)]
    assert widths[0] == pytest.approx(np.hypot(0.2, widths[1]), rel=0.12)


def test_an_unknown_clearance_is_not_chosen_by_the_smoothness_prior():
    model = parse_model(LINEAR.to_text() + "random eta ~ normal(sd=0.3) on k")
    found = release(model, table(DAY, convolved(SHAPES["burst"]), 100)).subjects["1"].bioavailability
    # Sampled jointly with the input, a slower elimination took the place of the slow release: 0.6.
    assert found.median == pytest.approx(SHAPES["burst"](24), rel=0.1)
    assert found.upper > 2 * found.lower


def test_noise_that_reads_a_state_is_that_which_reads_the_prediction():
    found = [
        release(parse_model(LINEAR.to_text().replace("lognormal(sd=noise", f"normal(sd={each}")), CLEAN)
        for each in ("noise * conc", "noise * central / v")
    ]
    assert found[1].converged
    first, second = (dict(each.subjects["1"].bioavailability) for each in found)
    assert first == pytest.approx(second, abs=0.01)


def test_groups_share_a_shape_and_show_a_loss_at_the_higher_dose(tmp_path):
    doses, extents = (100, 100, 400, 400), (0.95, 1.05, 0.5, 0.55)
    rows = pd.concat(
        table(DAY, first_order_levels(DAY) * dose / 100 * extent, dose, subject)
        for subject, (dose, extent) in enumerate(zip(doses, extents, strict=True))
    )
    result = release(LINEAR, rows, by="amt", out=tmp_path / "out")
    assert [each.bioavailability.median for each in result.subjects.values()] == pytest.approx(
        extents, rel=0.03
    )
    assert result.subjects["2"].t50.median == pytest.approx(result.groups["400"].t50.median)
    assert holds(result.dose_proportionality.ratio, 0.525)
    assert any("not proportional to dose" in each for each in result.warnings)
    stored = json.loads((tmp_path / "out/result.json").read_text())
    assert stored["groups"]["400"]["formulation"] == "formulation_2.kin"
    given = kinfold.simulate(tmp_path / "out/formulation_2.kin", CLEAN, typical=True).table
    assert given.PRED[1:].to_numpy() == pytest.approx(0.525 * first_order_levels(DAY), rel=0.06)
    assert "Bioavailability by dose" in (tmp_path / "out/report.html").read_text()
    assert len(pd.read_csv(tmp_path / "out/subjects.csv")) == 4


def test_the_seed_alone_decides():
    rows = pd.concat([CLEAN, CLEAN.assign(ID=2)])
    one, two = (release(LINEAR, rows, threads=each).to_dict()["subjects"] for each in (1, 2))
    assert one == two
    assert one["2"] == release(LINEAR, CLEAN.assign(ID=2)).to_dict()["subjects"]["2"]


def test_a_reference_replaces_the_models_disposition():
    def response(t):
        return 6 * np.exp(-1.5 * t) + 4 * np.exp(-0.1 * t)

    levels = 0.6 * first_order_levels(DAY, k=1.5) + 0.4 * first_order_levels(DAY, k=0.1)
    oral, vein = table(DAY, 0.7 * levels, 100), table(DAY, response(DAY) / 2, 50).drop(columns="ID")
    result = release(LINEAR, oral, reference=vein)
    assert at(result.subjects["1"], "absorbed", [1, 2, 24]) == pytest.approx([44.2, 60.5, 70], rel=0.03)
    with pytest.raises(InputError, match="no column ID"):
        release(LINEAR, oral, reference=pd.concat([vein, vein]).sort_values("TIME", kind="stable"))
    with pytest.raises(InputError, match=r"column AMT \[µg/mł\]"):
        release(LINEAR, oral.rename(columns={"AMT": "AMT [µg/mł]"}))


def test_a_subjects_own_response_may_have_more_states_than_that_of_all():
    vein = [table(DAY, 10 * np.exp(-0.2 * DAY) * scale, 100, k) for k, scale in ((1, 0.3), (2, 3))]
    vein.append(table(DAY, 6 * np.exp(-1.5 * DAY) + 4 * np.exp(-0.1 * DAY), 100, 3))
    levels = 0.6 * first_order_levels(DAY, k=1.5) + 0.4 * first_order_levels(DAY, k=0.1)
    result = release(LINEAR, table(DAY, 0.7 * levels, 100, 3), reference=pd.concat(vein), posterior=False)
    assert len(result.model.states) < len(result._estimates["3"].design.model.states)
    assert result.subjects["3"].bioavailability.median == pytest.approx(0.7, rel=0.03)


def test_an_absorbed_reference_gives_the_release_before_absorption():
    edges = np.linspace(0, 24, 4801)
    ages = np.maximum(DAY[:, None] - edges[1:] + 0.0025, 0)
    levels = first_order_levels(ages, 2) @ np.diff(1 - np.exp(-0.3 * edges))
    result = release(LINEAR, table(DAY, levels, 100), reference=table(DAY, first_order_levels(DAY, 2), 100))
    assert holds(result.subjects["1"].t50, np.log(2) / 0.3)
    assert any("relative to the reference" in each for each in result.warnings)


def test_a_reference_is_refused_where_the_target_is_saturated():
    with pytest.raises(InputError, match="not linear at the levels"):
        release(EXENATIDE, table(WEEKS, paper_levels(WEEKS, 100), 1000), reference=CLEAN)


def test_a_subject_with_too_few_samples_leaves_the_others():
    result = release(LINEAR, pd.concat([CLEAN, CLEAN[:4].assign(ID=2)]))
    assert list(result.subjects) == ["1"]
    assert "too few samples" in result.unusable["2"]
    shared = release(LINEAR, pd.concat([CLEAN, CLEAN[:4].assign(ID=2), CLEAN[:1].assign(ID=3)]), by="WT")
    assert (list(shared.subjects), list(shared.unusable)) == (["1", "2"], ["3"])


@pytest.mark.parametrize(
    ("model", "rows", "options", "message"),
    [
        ("theophylline", CLEAN, {}, "has no input to estimate"),
        (parse_model(LINEAR.to_text().replace("= u - k", "= -k")), CLEAN, {}, "nothing that is observed"),
        (LINEAR, CLEAN[:4], {}, "too few samples"),
        (LINEAR, table(DAY, 10 * np.exp(-DAY), 100), {}, "No non-negative input explains"),
        (LINEAR, CLEAN.assign(DV=CLEAN.DV.where(CLEAN.TIME != 2, 0)), {}, "DV is 0.*CENS 1"),
        (LINEAR, CLEAN.assign(DV=0), {}, "every level is 0"),
        (LINEAR, CLEAN.drop(columns="DV"), {}, "has no levels"),
        (LINEAR, CLEAN.assign(SS=(CLEAN.AMT > 0) * 1, II=CLEAN.AMT), {}, "in place of SS"),
        (LINEAR, CLEAN, {"units": {"AMT": "mmol"}}, "state the drug.s molar mass"),
        (LINEAR, CLEAN, {"by": "FORM"}, "no column FORM"),
        (LINEAR, CLEAN, {"by": "TIME"}, "one value of TIME"),
        (LINEAR, CLEAN, {"burst": "-1h"}, "--burst must be"),
        (LINEAR, CLEAN, {"reference": CLEAN[1:]}, "the reference has no dose"),
    ],
)
def test_refusals(model, rows, options, message):
    with pytest.raises(InputError, match=message):
        release(model, rows, **options)


def test_the_known_input_of_rivivc(shared):
    known = pd.read_csv(shared / "reference/ivivc/known_input.csv")
    oral, vein = (table(known.TIME, known[name], 100) for name in ("CONC_ORAL", "CONC_IV"))
    found = release(LINEAR, oral, reference=vein, set={"noise": 0.02}).subjects["1"]
    absorbed = at(found, "absorbed", known.TIME[1:])
    assert absorbed / absorbed[-1] == pytest.approx(known.FRACTION_ABSORBED[1:].to_numpy(), abs=0.02)


def test_carbamazepine_is_absorbed_later_from_controlled_release_tablets(shared):
    levels = pd.read_csv(shared / "reference/data_carbamazepine_er/data.csv").groupby("PROFILE")

    def profile(number, dose):
        return table(*levels.get_group(number)[["TIME", "CONC"]].to_numpy().T, dose, number)

    vein = profile(4, 10).assign(DUR=lambda rows: 2 * (rows.AMT > 0))
    result = release(
        LINEAR, pd.concat([profile(2, 400), profile(5, 100)]), reference=vein, set={"noise": 0.15}
    )
    tablet, suspension = result.subjects.values()
    assert result.converged
    assert tablet.t50.lower > 3 * suspension.t50.upper
    assert 0.6 < suspension.bioavailability.median < 1.2


def test_a_rate_that_rises_from_zero_is_followed_from_the_first_sample():
    from scipy import integrate, stats

    times, release_time = np.array([0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24]), stats.gamma(3, scale=1.3)
    arrived = [
        integrate.quad(lambda s, t=t: release_time.pdf(s) * np.exp(0.2 * (s - t)), 0, t)[0] for t in times
    ]
    found = release(LINEAR, table(times, 10 * np.array(arrived), 100)).subjects["1"]
    assert at(found, "absorbed", times[:3]) / 100 == pytest.approx(release_time.cdf(times[:3]), rel=0.06)
