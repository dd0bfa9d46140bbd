"""Tables and models on which a careless evaluation would mislead."""

import numpy as np
import pytest

import kinfold
from kinfold import InputError
from kinfold.diagnostics.bins import bin_starts
from tests.analyses.evaluation.wards import TEXT, USUAL, model, ward


def evaluate(table, models, **options):
    return kinfold.evaluate(table, models, simulations=100, **options)


def logged(function="log", spread=0.2):
    text = TEXT.format(**USUAL | {"name": "logged", "noise": f"normal(sd={spread})"})
    return kinfold.parse_model(
        text.replace("[mg/L] = central / v", f"[1] = {function}(central / v / 1 [ng/mL])")
    )


@pytest.mark.parametrize(("function", "factor"), [("log", 1), ("log10", 1 / np.log(10))])
def test_a_logged_level_is_judged_as_the_level_itself(function, factor):
    table = ward(truth=model(noise="lognormal(sd=0.7)"))
    plain = evaluate(table, model(noise="lognormal(sd=0.7)"), target="5..10").models["usual"]
    result = evaluate(
        table.assign(DV=factor * np.log(1000 * table.DV)),
        logged(function, 0.7 * factor),
        target="5000..10000",
    )
    own = result.models["logged"]
    assert own.population.mpe == pytest.approx(plain.population.mpe)
    assert own.forecast.mdape == pytest.approx(plain.forecast.mdape, abs=0.01)
    assert own.forecast.decisions.share == plain.forecast.decisions.share
    assert own.forecast.adequate is plain.forecast.adequate is False


def test_scores_of_different_numbers_are_not_compared():
    table = ward(4)
    table = table.assign(LOG=np.log(1000 * table.DV), FREE=table.DV / 10)
    with pytest.raises(InputError, match="different scales"):
        evaluate(table, [model(), logged()], columns="logged:DV=LOG")
    with pytest.raises(InputError, match="different levels"):
        evaluate(table, [model(), model(name="free")], columns="free:DV=FREE")
    with pytest.raises(InputError, match="would take DV to be in mg/L, and other in ng/mL"):
        evaluate(table, [model(), model(name="other")], units="other:DV=ng/mL")


@pytest.mark.parametrize(
    ("header", "words"), [("Dose", "may hold the doses"), ("mg", "no patient has a dose")]
)
def test_no_model_is_judged_without_its_doses(header, words):
    with pytest.raises(InputError, match=words):
        evaluate(ward(4).rename(columns={"AMT": header}), model())


def test_a_constant_may_be_given_to_one_model():
    table = ward(5).assign(WT=50.0)
    models = [model(), model(name="other", cl=1.5)]
    result = evaluate(table.drop(columns="WT"), models, columns=["WT==50", "other:WT==100"])
    found = result.models
    assert "WT is assumed, not measured: --column gives it as 100. The figures of other" in result.conclusion
    expected = evaluate(table, model()).models["usual"].population.me
    assert [own.population.me for own in found.values()] == pytest.approx([expected] * 2)


def test_levels_that_say_nothing_tell_no_models_apart():
    table = ward(12)
    table = table.assign(CENS=table.DV.notna().astype(int), DV=0 * table.DV + 80)
    assert len(evaluate(table, [model(), model(name="fast", cl=7)]).tied) == 2


def test_censoring_neither_condemns_the_true_model_nor_excuses_a_biased_one():
    table = ward(150, visits=2, truth=model(cl=6))
    table = table.assign(CENS=(table.DV < 3.5).astype(int), DV=table.DV.clip(lower=3.5))
    found = evaluate(table, [model(cl=6), model(name="slow", cl=4)]).models
    assert found["usual"].forecast.by_levels["0"].intervals["mdpe"][0] > 20
    assert found["usual"].forecast.shortcomings == []
    assert abs(found["slow"].forecast.by_levels["0"].mdpe) < 20
    assert found["slow"].forecast.shortcomings[0].endswith("too high")


def test_a_fit_of_the_same_rows_is_recognised(tmp_path):
    table = ward(12)
    fit = kinfold.fit(model(), table, where="ID < 6", out=tmp_path / "fit")
    for given in (fit, tmp_path / "fit", tmp_path / "fit" / "fitted.kin"):
        assert "no fair test of usual" in evaluate(table, given).conclusion
    assert "fair" not in evaluate(table, fit, where="ID >= 6").conclusion
    assert "fair" not in evaluate(ward(12, seed=6), fit).conclusion
    for where, twice in (("ID < 6", True), ("ID >= 6", False)):
        again = kinfold.fit(model(), table, where=where, prior_from=fit)
        assert any("count twice" in each for each in again.warnings) == twice


def test_other_drugs_and_a_target_in_another_unit_are_pointed_out():
    models = [model(name=drug, more=f'drug "{drug}"') for drug in ("one", "two")]
    said = " ".join(evaluate(ward(5), models, target="5000..10000").warnings)
    assert "different drugs (one, two)" in said
    assert "all on one side of the target" in said


def test_the_conclusion_answers_a_request_to_estimate_anew():
    assert "folds, cannot be told from usual" in evaluate(ward(), model(), reestimate="best").conclusion


def test_rounding_does_not_split_a_bin():
    doses = np.arange(200) / 2
    assert bin_starts(np.sort((doses + 11 / 24) - doses)) == [0]


def test_a_param_with_an_effect_on_it_is_an_individual_parameter():
    own, table = model(more="random eta_v ~ normal(sd=0.3) on v"), ward(4)
    tables = kinfold.fit(own, table, estimate=False).diagnostics
    each = tables.individuals
    assert each.v.to_numpy() == pytest.approx(40 * np.exp(each.eta_v.to_numpy()))
    assert "cl_pop" not in each
    row = tables.parameters.set_index("name").loc["eta_v"]
    assert (row.cv_of, row.cv_percent) == ("v", pytest.approx(100 * np.sqrt(np.expm1(0.09))))
