"""The recomputed values for Wendling and others (2016)."""

import pytest

from tests.analyses.sensitivity.designs import analysed
from tests.analyses.sensitivity.mavoglurant import LUMPS, reference_scenario, seven_states, sixteen_states


def test_seven_states_have_the_published_influences_and_full_rank():
    result = analysed(seven_states(), reference_scenario())
    expected = {
        "CLint": 1.536, "k_LUM": 0.235, "Kb_BR": 0.103, "Kb_MU": 0.579, "Kb_AD": 3.429, "k_SPL": 0.0443,
        "Kb_LI": 0.0807,
    }  # fmt: skip
    found = result.sensitivities["conc"]
    assert {name: each.maximum for name, each in found.items()} == pytest.approx(expected, rel=0.01)
    assert {name for name, each in found.items() if not each.influential} == {"k_SPL", "Kb_LI"}
    assert (result.structure["rank"], result.design["draws"]) == (7, 1000)
    assert all(each.structural for each in result.parameters.values())


def test_lumped_tissues_appear_only_through_their_lump():
    result = analysed(seven_states(original_parameters=True), reference_scenario(), draws=8)
    assert result.structure["rank"] == 7
    assert result.parameters["Kb_LU"].verdict == "no influence"
    assert [
        (set(each["parameters"]), each["determined"], each["formulas"]) for each in result.combinations
    ] == [({f"Kb_{name}" for name in members}, 1, []) for members in LUMPS.values()]


def test_sixteen_states_are_ill_conditioned_but_not_singular_and_equal_flows_tie():
    result = analysed(sixteen_states(), reference_scenario(), draws=8)
    assert result.structure["rank"] == 15
    assert any("ill-conditioned" in warning for warning in result.warnings)
    ties = {frozenset(name[3:] for name in tie): tie for tie in result.ties}
    assert set(ties) == set(map(frozenset, [("SK", "BO"), ("SK", "AD"), ("AD", "BO"), ("PA", "ST")]))
    assert ties[frozenset(("SK", "BO"))] == pytest.approx({"Kb_SK": 2.22586, "Kb_BO": 0.27419}, rel=1e-4)
