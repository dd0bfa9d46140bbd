"""Blood flows that do not balance are named, and clearances are not mistaken for them."""

from pathlib import Path

import pytest

import kinfold
from kinfold import parse_model, read_model
from kinfold.analyses.pbpk.circulation import balance_warnings
from kinfold.catalog import model_path

ROOT = Path(__file__).parents[3]
ORGANS = {"heart": "vein", "brain": "vein", "muscle": "vein", "gut": "liver"}
COMMON = """
co = 100
q_heart = 0.1 * co
q_brain = 20
q_muscle = 40
q_gut = 25
q_ha = 5
q_liver = q_gut + q_ha
param kp = 2
param bp = 0.6
param v = 3
param cl = 7
observe y = vein / v ~ lognormal(sd=0.1)
"""
COMMON += "".join(f"state {x}\nc_{x} = {x} / v\n" for x in ["vein", "artery", "lung", "liver", *ORGANS])


def as_flows(leaving):
    lines = ["flow vein -> lung : co * c_vein", f"flow lung -> artery : co * {leaving.format('lung')}"]
    lines += ["flow artery -> liver : q_ha * c_artery", "flow liver -> out : cl * c_liver"]
    lines += [f"flow artery -> {x} : q_{x} * c_artery" for x in ORGANS]
    drains = {**ORGANS, "liver": "vein"}
    lines += [f"flow {x} -> {to} : q_{x} * {leaving.format(x)}" for x, to in drains.items()]
    return COMMON + "\n".join(lines)


DERIVATIVES = COMMON + "\n".join(
    [
        *(f"{x}' = q_{x} * (c_artery - c_{x} / kp)" for x in ORGANS),
        "liver' = q_ha * c_artery + (q_gut * c_gut - (q_liver + cl) * c_liver) / kp",
        "back = q_heart * c_heart + q_brain * c_brain + q_muscle * c_muscle + q_liver * c_liver",
        "vein' = back / kp - co * c_vein",
        "lung' = co * (c_vein - c_lung / kp)",
        "artery' = co * (c_lung / kp - c_artery)",
    ]
)
WRITINGS = [
    *map(as_flows, ["c_{} / kp", "{} / (v * kp)", "c_{} * bp / kp", "{} / v / (kp / bp)"]),
    DERIVATIVES,
]


@pytest.mark.parametrize("text", WRITINGS)
def test_a_slip_is_found_however_the_model_is_written(text):
    assert balance_warnings(parse_model(text)) == []
    vein, artery = sorted(kinfold.check(parse_model(text.replace("q_brain = 20", "q_brain = 12"))).warnings)[
        ::-1
    ]
    assert "vein do not balance: 92 enter it, and 100 leave" in vein
    assert "artery do not balance: 100 enter it, and 92 leave" in artery


def test_a_liver_that_forgets_its_portal_flow_is_named_in_its_units():
    text = model_path("mavoglurant_pbpk").read_text().replace("{drains} : q_", "{drains} : supply_")
    found = " ".join(balance_warnings(parse_model(text)))
    assert "liver do not balance: 89.343 L/h enter it, and 22.774 L/h leave" in found


def test_organs_around_one_pool_of_blood():
    lines = [
        f"state {x}\nflow blood -> {x} : 1{k} * c\nflow {x} -> blood : 1{k} * {x} / 4"
        for k, x in enumerate("abde")
    ]
    text = "state blood\nc = blood / 5\nobserve c ~ lognormal(sd=0.1)\n" + "\n".join(lines)
    assert balance_warnings(parse_model(text)) == []
    assert len(balance_warnings(parse_model(text.replace("13 * e", "31 * e")))) == 2


def test_uptake_into_cells_and_reversible_metabolism_are_not_blood_flows():
    pumped = "\nstate cell\nflow liver -> cell : 9 * c_liver\nflow cell -> liver : 2 * cell / v"
    assert balance_warnings(parse_model(WRITINGS[0] + pumped)) == []
    pairs = [("a", 1, 1), ("b", 2, 2), ("metabolite", 3, 8)]
    lines = [
        f"state {x}\nflow c -> {x} : {to} * c / 5\nflow {x} -> c : {back} * {x} / 4" for x, to, back in pairs
    ]
    assert balance_warnings(parse_model("state c\nobserve c ~ lognormal(sd=0.1)\n" + "\n".join(lines))) == []


def test_no_model_of_the_project_is_warned_of():
    folders = ["src/kinfold/catalog/models", "benchmarks/models", "tests/reference/models"]
    for path in (path for folder in folders for path in (ROOT / folder).glob("*.kin")):
        assert "observe" not in path.read_text() or not balance_warnings(read_model(path)), path
