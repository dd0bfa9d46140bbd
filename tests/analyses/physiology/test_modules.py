"""The bundled modules against values recomputed from their sources, to the 0.1% that those are given to."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import kinfold
from kinfold import InputError, parse_model
from kinfold.analyses.pbpk.values import named_values
from kinfold.catalog import data_path
from kinfold.model.lines import lines_of
from tests.support import at_rows

TAIL = "\ntime [h]\nstate body [mg]\nobserve y [mg] = body ~ lognormal(sd=0.1)\n"
PERSON = "covariate AGE [year]\ncovariate WT [kg]\ncovariate F\n"
TO_VEIN = ["heart", "brain", "muscle", "adipose", "skin", "bone", "kidney", "rest", "liver"]
ORGANS = [*TO_VEIN, "lung", "spleen", "pancreas", "stomach", "gut"]
BY_AGE = parse_model(PERSON + "use reference_person(age=AGE, weight=WT, female=F)" + TAIL)
BY_WEIGHT = parse_model(PERSON + "use adult_by_weight(weight=WT)" + TAIL)


def values(lines, names, **covariates):
    return named_values(parse_model(PERSON + lines + TAIL), names, covariates)


def near(expected):
    return pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("age", "weight", "female", "expected"),
    [
        (0, 3.5, 0, [0.1250, 0.7685, 0.9716, 0.3082, 36.00, 6.199, 13.98, 6.813]),
        (5, 19, 0, [0.5481, 5.379, 5.459, 1.240, 204.0, 47.49, 58.90, 38.54]),
        (5, 22, 0, [0.6346, 6.229, 6.320, 1.436, 227.7, 53.01, 65.74, 43.02]),
        (7.5, 25.5, 0, [0.6731, 7.973, 6.823, 1.680, 252.0, 61.81, 59.79, 50.26]),
        (30, 73, 0, [1.731, 27.86, 15.83, 4.087, 390.0, 99.45, 46.80, 74.10]),
        (30, 60, 1, [1.346, 16.81, 20.74, 4.139, 354.0, 95.58, 42.48, 60.18]),
    ],
)
def test_reference_persons(age, weight, female, expected):
    names = ["v_liver", "v_muscle", "v_adipose", "v_rest", "cardiac_output", "q_liver", "q_brain", "q_kidney"]
    assert named_values(BY_AGE, names, {"AGE": age, "WT": weight, "F": female}) == near(expected)


@pytest.mark.parametrize("model", [BY_AGE, BY_WEIGHT], ids=["by age", "by weight"])
@given(age=st.floats(0, 90), weight=st.floats(2, 150), female=st.booleans())
def test_masses_make_the_weight_and_flows_the_cardiac_output(model, age, weight, female):
    def each(prefix, organs):
        return named_values(model, [prefix + x for x in organs], {"AGE": age, "WT": weight, "F": female})

    everything = [*ORGANS, "artery", "vein"]
    assert each("mass_", everything).sum() == pytest.approx(weight)
    assert each("q_", TO_VEIN).sum() == pytest.approx(each("", ["cardiac_output"])[0])
    assert each("q_", ["lung"]) == pytest.approx(each("", ["cardiac_output"]))
    assert min(*each("v_", everything), *each("q_", ORGANS), *each("supply_", ORGANS)) > 0


def test_one_physiology_stands_in_for_the_other_but_not_beside_it():
    assert set(BY_WEIGHT.nodes_by_name) <= set(BY_AGE.nodes_by_name)
    with pytest.raises(InputError, match=r"adult_by_weight.*reference_person"):
        values("use reference_person(age=AGE, weight=WT)\nuse adult_by_weight(weight=WT)", [])


@pytest.mark.parametrize(
    ("model", "age", "weight", "female", "warned"),
    [
        (BY_AGE, 5, 19, 1, ""),
        (BY_AGE, 1, 10, 0, "person_age"),
        (BY_AGE, 5, 28, 0, "relative_weight"),
        (BY_AGE, 5, 19, 2, "person_is_female"),
        (BY_WEIGHT, 5, 19, 0, "person_weight"),
    ],
)
def test_people_outside_the_physiology_are_warned_of(model, age, weight, female, warned):
    import pandas as pd

    rows = pd.DataFrame({"ID": [1], "TIME": 0, "AMT": 1, "AGE": age, "WT": weight, "F": female})
    assert " ".join(text.split()[0] for text in kinfold.check(model, rows).warnings) == warned


def test_liver_and_binding_by_age():
    lines = "use reference_person(age=AGE)\nuse liver_scaling(cyp3a4=1)\n"
    lines += "use protein_binding(fu=0.028, protein=albumin)"
    found = values(lines, ["mppgl", "abundance_cyp3a4", "fu_protein", "fu"], AGE=[1, 5, 30])
    expected = [
        [26.45, 29.98, 40.16],
        [0.7634, 0.9246, 0.9819],
        [40.41, 42.22, 44.14],
        [0.03051, 0.02924, 0.028],
    ]
    assert found == near(np.array(expected))


def test_a_users_own_curve_and_a_second_use():
    lines = """use reference_person(age=AGE)
        use liver_scaling(cyp3a4=0.6, other=0.4, other_maturity=own)
        use liver_scaling(other=1, name=size_only)
        use maturation(age=AGE, tm50=60 [week], hill=3, name=own)
        use protein_binding(fu=0.1, protein=aag)"""
    scale, size, own, fu = values(lines, ["liver_scale", "size_only", "own", "fu"], AGE=1)
    assert own == near(92.18**3 / (92.18**3 + 60**3))
    assert size == near(330 / 1800 * 26.45 / 40.16)
    assert scale == near(size * (0.6 * 0.7634 / 0.9819 + 0.4 * own))
    ratio = (1 + (8.89 / 10000) ** 0.38) / (1 + (8.89 / 365.25) ** 0.38)
    assert fu == near(1 / (1 + 9 * ratio))


def test_filtration_matures():
    found = values(
        "use gfr_maturation(age=AGE, weight=WT)", ["maturity_gfr", "gfr"], AGE=[0, 364 / 365.25], WT=70
    )
    assert found == near(np.outer([1, 121.2], [0.3547, 0.9032]))


@pytest.mark.parametrize(
    ("line", "prefix", "expected"),
    [
        ("rodgers_rowland(logp=2.5, kind=acid, pka=8.3, fu=0.19, bp=1)", "kpu", [21.08, 11.99, 6.966, 4.350]),
        ("rodgers_rowland(logp=3.1, kind=base, pka=6, fu=0.059, bp=1)", "kpu", [105.7, 49.19, 27.54, 16.32]),
        (
            "rodgers_rowland(logp=2.15, kind=base, pka=9.7, fu=0.8, bp=1.52, haematocrit=0.46)",
            "kpu",
            [2.549, 4.066, 28.10, 10.59],
        ),
        ("rodgers_rowland(logp=1.2, kind=neutral, fu=0.61, bp=1)", "kpu", [1.024, 1.433, 1.183, 0.9809]),
        ("poulin_theil(logp=2.56, kind=base, pka=1.76, fu=0.42)", "kp", [9.893, 7.347, 4.656, 2.938]),
    ],
)
def test_partition_coefficients(line, prefix, expected):
    organs = ["adipose", "brain", "liver", "muscle", *ORGANS]
    found = values(f"use {line}", [f"{prefix}_{organ}" for organ in organs])
    assert found[:4] == near(expected)
    assert found.min() > 0


def test_negative_binding_counts_as_none_and_is_warned_of():
    model = parse_model("use rodgers_rowland(logp=4, kind=neutral, fu=0.9, bp=1)" + TAIL)
    assert named_values(model, ["kpu_muscle"], {})[0] == near(0.118 + 0.63 + 100 + 3000.7 * 0.0072)
    assert any("kp_binding" in text for text in kinfold.check(model).warnings)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rodgers_rowland(logp=1, kind=zwitterion, pka=4, fu=0.5, bp=1)", "several pKa"),
        ("rodgers_rowland(logp=1, kind=base, fu=0.5, bp=1)", "needs pka="),
        ("poulin_theil(logp=1, kind=neutral, fu=0)", "fu is a fraction"),
        ("liver_scaling(cyp3a4=0.7)", "add up to 1"),
        ("protein_binding(fu=0.1, protein=casein)", "albumin, or aag"),
        ("oral_absorption(into=body, peff=2e-4 [cm/s], fg=80)", "fg is a fraction"),
        ("oral_absorption(into=body, peff=2)", "argument peff"),
        ("oral_absorption(into=bodie, peff=2e-4 [cm/s])", "not a state. Did you mean 'body'"),
    ],
)
def test_refusals_point_at_the_use_line(line, message):
    with pytest.raises(InputError, match=message) as error:
        values(f"use reference_person(age=AGE)\nuse {line}", [])
    assert "line 5" in str(error.value) or ":5" in str(error.value)


ORAL = "covariate P [cm/s]\nuse oral_absorption(into=body, peff=P, fg=0.5)"


def test_the_fraction_absorbed_is_what_arrives():
    peff, expected = [1e-5, 1e-4, 2e-4, 4e-4], np.array([0.1265, 0.7129, 0.9004, 0.9824])
    rows = {"ID": np.repeat(range(4), 2), "TIME": [0, 100] * 4, "AMT": [1, 0] * 4, "P": np.repeat(peff, 2)}
    arrived, stated = at_rows(
        ORAL + TAIL, rows | {"CMT": ["stomach_lumen", None] * 4}, "y", "fraction_absorbed"
    )
    assert stated[1::2] == near(expected)
    assert arrived[1::2] == near(0.5 * expected)


@pytest.mark.parametrize("unit", ["[ug]", ""])
def test_the_lumen_takes_the_unit_of_the_state_that_it_feeds(unit):
    model = parse_model(
        f"time [h]\nstate body {unit}\nobserve y {unit} = body ~ lognormal(sd=0.1)\n"
        "use oral_absorption(into=body, peff=2e-4 [cm/s])\n"
        f"use solid_form(dissolution=1 [1/h], solubility=9 {unit and '[mg/L]'}, fluid=0.35 [L])"
    )
    assert {state.unit for state in model.states} == {unit.strip("[]") or None}
    assert parse_model("\n".join(line.text for line in lines_of(model))).states == model.states


def test_a_solid_dissolves_up_to_saturation():
    text = TAIL + "use oral_absorption(into=body, peff=0.72 [cm/h])\n"
    text += "use solid_form(dissolution=3 [1/h], solubility=0.1 [mg/mL], fluid=350 [mL])"
    transit, uptake = 7 / 3.32, 2 * 0.72 / 1.75

    def slopes(_, y):
        stomach, solid, dissolved = y[0], y[1:8], y[8:15]
        dissolving = 3 * solid * np.maximum(0, 1 - dissolved / 5)
        return [
            -4 * stomach,
            *(np.append(4 * stomach, transit * solid[:-1]) - transit * solid - dissolving),
            *(np.append(0, transit * dissolved[:-1]) - (transit + uptake) * dissolved + dissolving),
            uptake * dissolved.sum(),
        ]

    expected = solve_ivp(slopes, (0, 8), [200] + [0] * 15, t_eval=[2, 8], rtol=1e-9, atol=1e-9).y[-1]
    rows = {"ID": 1, "TIME": [0, 2, 8], "AMT": [200, 0, 0], "CMT": ["stomach_solid", None, None]}
    assert at_rows(text, rows, "y")[1:] == pytest.approx(expected, rel=1e-5)


def test_the_sixteen_state_model():
    import pandas as pd

    rows = pd.DataFrame(
        {"ID": 1, "TIME": [0, 0.5, 4, 48], "AMT": [50, 0, 0, 0], "RATE": [300, 0, 0, 0], "WT": 70}
    )
    found = kinfold.simulate(
        "mavoglurant_pbpk", rows, typical=True, output="cardiac_output", exposure="0..500h"
    )
    assert found.table.PRED[1:].tolist() == near([606.39, 74.388, 0.52621])
    assert found.table.cardiac_output[0] == pytest.approx(350.37, rel=1e-4)
    assert found.exposure.AUC[0] == pytest.approx(1811.1, rel=1e-4)


@pytest.mark.parametrize("name", ["mavoglurant_pbpk", "mavoglurant_pbpk_age"])
def test_bundled_models_read_the_study_and_carry_their_sources(name):
    checked = kinfold.check(name, data_path("mavoglurant"))
    assert (checked.subjects, len(checked.states), checked.states[0]) == (120, 16, "vein")
    assert any("ICRP" in source for module in checked.model.modules for source in module.sources)
    assert any("Assumed" in note for module in checked.model.modules for note in module.notes)


def test_virtual_populations_are_seeded_and_within_the_physiology():
    people = kinfold.virtual_population("3..11", 400, female=0.25)
    assert people.equals(kinfold.virtual_population("3..11", 400, female=0.25))
    assert not people.equals(kinfold.virtual_population("3..11", 400, female=0.25, seed=2))
    assert people.AGE.between(3, 11).all()
    assert (people.SEX == 2).sum() == 100
    given = {"AGE": people.AGE, "WT": people.WT, "F": people.SEX == 2}
    relative = named_values(BY_AGE, ["relative_weight"], given)[0]
    assert 0.7 < relative.min() < relative.max() < 1.4
    assert np.median(relative) == pytest.approx(1, abs=0.005)
    doses = people.assign(TIME=0, AMT=10)
    assert not kinfold.simulate("mavoglurant_pbpk_age", doses, typical=True).warnings
