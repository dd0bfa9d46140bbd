import pandas as pd
import pytest

from tests.analyses.sensitivity.designs import BOLUS, ORAL, RICH, WITH_F, analysed, failing, study

SATURABLE = WITH_F.replace("param cl = 3", "param km = 1 > 0\nparam vmax = 6").replace(
    "cl / v * central", "vmax * conc / (km + conc)"
)
TWO_COMPARTMENTS = (
    BOLUS
    + """
param q = 10 > 0
param vp = 60 > 0
state tissue
flow central -> tissue : q / v * central
flow tissue -> central : q / vp * tissue
"""
)


def formulas(result):
    return [formula for each in result.combinations for formula in each["formulas"]]


@pytest.mark.parametrize("seed", range(4))
def test_oral_data_give_only_ratios_to_bioavailability(seed):
    result = analysed(WITH_F, study(subjects=12), seed=seed)
    assert failing(result) == {"f", "cl", "v"}
    assert (formulas(result), result.fix) == (["cl / f", "v / f"], ["f"])


def test_one_intravenous_subject_among_many_separates_them():
    table = pd.concat([study(subjects=200), study(first=201, CMT=2)])
    result = analysed(WITH_F, table)
    assert not failing(result)
    assert "201" in result.design["subset"]


def test_an_ode_solver_does_not_hide_a_symmetry():
    result = analysed(SATURABLE, study(subjects=12))
    assert failing(result) == {"f", "vmax", "v"}
    assert formulas(result) == ["vmax / f", "v / f"]


def test_parameters_on_a_log_scale_are_judged_by_their_exponentials():
    text = WITH_F.replace("param cl = 3 > 0", "param log_cl = 1.1\ncl = exp(log_cl)")
    result = analysed(text.replace("param ka = 1.2 > 0", "param log_ka = 0\nka = exp(log_ka)"), study())
    assert formulas(result) == ["exp(log_cl) / f", "v / f"]
    assert result.identifiable["log_ka"]


def test_a_sum_is_reported_as_a_set_and_an_unused_parameter_has_no_influence():
    text = BOLUS.replace(
        "param cl = 3 > 0", "param a = 1.5 > 0\nparam b = 1.5 > 0\nparam idle = 2\ncl = a + b"
    )
    result = analysed(text, study())
    assert result.combinations == [{"parameters": ["a", "b"], "determined": 1, "formulas": []}]
    assert failing(result) == {"a", "b", "idle"}
    assert result.parameters["idle"].verdict == "no influence"


def test_values_that_coincide_do_not_lower_the_structural_rank():
    twin = "param q2 = 10 > 0\nparam vp2 = 60 > 0\nstate twin\n"
    twin += "flow central -> twin : q2 / v * central\nflow twin -> central : q2 / vp2 * twin"
    result = analysed(TWO_COMPARTMENTS + twin, study(subjects=50))
    assert all(each.structural for each in result.parameters.values())
    assert failing(result) >= {"q", "q2", "vp", "vp2"}


def test_a_covariate_effect_needs_a_covariate_that_varies():
    text = "covariate WT\nparam power = 0.75" + BOLUS.replace(": cl / v", ": cl * (WT / 70)^power / v")
    assert failing(analysed(text, study(subjects=5, WT=90))) == {"cl", "power"}
    assert failing(analysed(text, study(subjects=5, WT=70))) == {"power"}
    assert not failing(analysed(text, study(subjects=5).assign(WT=lambda table: 40 + 10 * table.ID)))


def test_every_rare_level_reaches_the_subset():
    effects = " + ".join(f"b{k} * (SITE == {k})" for k in range(1, 8))
    text = "covariate SITE\n" + "".join(f"param b{k} = 0\n" for k in range(1, 8))
    text += BOLUS.replace(": cl / v", f": cl * (1 + {effects}) / v")
    result = analysed(text, study(subjects=300).assign(SITE=lambda table: table.ID.where(table.ID < 8, 0)))
    assert not failing(result)


def test_residual_parameters_can_be_confounded_too():
    text = BOLUS.replace("sd=sigma", "sd=sigma * extra^2") + "param extra = 1.1 > 0"
    assert formulas(analysed(text, study())) == ["sigma * extra^2"]


@pytest.mark.parametrize("seed", range(3))
def test_flip_flop_is_found_and_a_bound_rules_it_out(seed):
    assert analysed(ORAL, study(), seed=seed).ties == [pytest.approx({"ka": 0.1, "v": 2.5})]
    assert not analysed(ORAL.replace("ka = 1.2 > 0", "ka = 1.2 > 0.5"), study(), seed=seed).ties


def test_flip_flop_is_found_among_rate_constants():
    text = ORAL.replace("param cl = 3", "param k = 0.1").replace("cl / v *", "k *")
    assert analysed(text, study()).ties == [pytest.approx({"ka": 0.1, "k": 1.2, "v": 2.5})]


def test_a_well_designed_study_has_no_warning():
    result = analysed(TWO_COMPARTMENTS, study([*RICH, 48], subjects=10))
    assert not failing(result)
    assert not result.warnings
