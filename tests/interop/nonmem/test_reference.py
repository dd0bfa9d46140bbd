"""Control streams for the reference fits. Braces hold a THETA, or the effects of a variance matrix."""

import re
from pathlib import Path

import pytest

import kinfold
from tests.reference.cases import CASES

# Those of ../shared/reference. In the last two, one subject's mode is not NONMEM's: see tests/reference.
TOLERANCES = {
    "iov_moxonidine": 0.05,
    "m3_blq": 1,
    "warfarin_lag": 1,
}
# Of these slow ones, only the first subjects are compared.
SUBJECTS = {"rifampicin_transit": 8, "target_mediated_ode": 4}
SMALL = ("theophylline", "phenobarbital", "infusion", "two_compartment")


def at_estimates(name, shared, folder):
    case = CASES[name]
    known = {key: entry["estimate"] for key, entry in case.expected(shared)["parameters"].items()}

    def numbers(match):
        names = match[1].split()
        pairs = [(a, b) for k, b in enumerate(names) for a in names[: k + 1]]
        keys = [f"var({a})" if a == b else f"cov({a},{b})" for a, b in pairs]
        return " ".join(str(known[key]) for key in (keys if keys[0] in known else names))

    text = (Path(__file__).parent / "streams" / f"{name.removesuffix('_reduced')}.mod").read_text()
    data = shared / "reference" / f"fit_{case.folder}" / "data.csv"
    path = folder / f"{name}.mod"
    path.write_text(re.sub(r"\{(.*?)\}", numbers, text).replace("data.csv", f'"{data}"'))
    return path, data


@pytest.mark.parametrize("name", CASES)
def test_the_objective_is_nonmems(shared, tmp_path, request, name):
    if name.startswith(SMALL):
        request.getfixturevalue("interpreted")
    path, _ = at_estimates(name, shared, tmp_path)
    expected, where = CASES[name].expected(shared)["ofv"], None
    if name in SUBJECTS:
        first = CASES[name].table(shared, "etas")[: SUBJECTS[name]]
        expected, where = first["OFV_i"].sum(), f"ID <= {first['ID'].max()}"
    fit = kinfold.fit(path, estimate=False, where=where)
    assert fit.ofv == pytest.approx(expected, abs=TOLERANCES.get(name, 0.01))
    assert not [each for each in fit.warnings if "control stream" in each]


@pytest.mark.parametrize("name", ["iov_moxonidine", "target_mediated_ode"])
def test_the_kin_file_reads_the_same_table_without_options(shared, tmp_path, name):
    path, data = at_estimates(name, shared, tmp_path)
    imported = kinfold.import_model(path, out=tmp_path / "m.kin")
    assert not [each for each in imported.warnings if ".kin" in each]
    assert kinfold.check(tmp_path / "m.kin", data).observations == kinfold.check(path).observations
    assert len(imported.model.effects) == len(kinfold.read_model(CASES[name].path).effects)
