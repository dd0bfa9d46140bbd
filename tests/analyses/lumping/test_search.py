import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kinfold
from kinfold.analyses.pbpk.lumping import Constraints, Request, scenario_of
from kinfold.analyses.pbpk.lumping.choosing import prepare
from kinfold.analyses.pbpk.lumping.partitions import Allowed, partition_of
from kinfold.analyses.pbpk.terms import Anatomy
from kinfold.data import read_events
from kinfold.errors import AnalysisError, InputError
from kinfold.jit import Machine
from kinfold.model import parse_model
from tests.analyses.lumping.models import (
    CENTRAL,
    CONSTRAINTS,
    DOSE,
    GRID,
    SPLANCHNIC,
    many_tissues,
    merged,
    whole_body,
)

FULL = parse_model(whole_body())
INTO_BLOOD = DOSE.drop(columns="CMT")


@given(st.lists(st.integers(0, 2), min_size=1, max_size=5))
def test_partitions_are_those_of_brute_force(group_of):
    states = range(len(group_of))
    allowed = Allowed((), partition_of([s for s in states if group_of[s] == group] for group in range(3)))
    every = {
        partition_of([s for s in states if labels[s] == label] for label in states)
        for labels in itertools.product(*(range(state + 1) for state in states))
    }
    for size in range(7):
        expected = {p for p in every if len(p) == size and all(len({group_of[s] for s in x}) == 1 for x in p)}
        assert sorted(allowed.partitions(size)) == sorted(expected) and allowed.count(size) == len(expected)


@pytest.mark.parametrize("inverse", ["weighted", "moore-penrose"])
@pytest.mark.parametrize("criterion", ["amounts", "output"])
def test_the_heuristic_finds_the_exhaustive_optimum(inverse, criterion):
    events = read_events(DOSE, FULL.needs, scored=False).with_times(GRID)
    request = Request(Constraints(["brain", "liver"], [CENTRAL, SPLANCHNIC]), 7, inverse, criterion, draws=40)
    search, _, _ = prepare(Anatomy(FULL), scenario_of(FULL, events, Machine(), [], {}), request)
    for size in (6, 7):
        every, local = search.rank(size), search.rank(size, most=0)
        assert local.best == every.best and every.exhaustive and not local.exhaustive


def test_forty_states_without_constraints():
    result = kinfold.lump(parse_model(many_tissues(38)), INTO_BLOOD, states=7, draws=40, times=GRID[::5])
    assert result.groups[:2] == [["blood"], ["liver"]] and sum(map(len, result.groups)) == 40
    assert result.error < 0.03 and not result.exhaustive and "not proven" in repr(result)


def test_tissues_with_equal_efflux_lump_exactly():
    lines = ["state blood", "flow blood -> out : 0.3 * blood", "observe blood ~ normal(sd=1)"]
    for k, (inflow, efflux) in enumerate([(1, 2), (0.2, 0.1), (3, 2), (0.5, 0.1), (0.7, 2)]):
        lines += [
            f"state t{k}",
            f"flow blood -> t{k} : {inflow} * blood",
            f"flow t{k} -> blood : {efflux} * t{k}",
        ]
    result = kinfold.lump(parse_model("\n".join(lines)), INTO_BLOOD, tolerance=1e-9, times=GRID[::10])
    assert merged(result.groups) == merged([["t0", "t2", "t4"], ["t1", "t3"]])
    assert "no priors" in repr(result) and result.judged_on["draws"] == 1


def test_threads_change_nothing():
    one, two = (
        kinfold.lump(FULL, DOSE, states=6, draws=50, times=GRID, threads=threads, **CONSTRAINTS).to_json()
        for threads in (1, 2)
    )
    assert one == two


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alone": "brian"}, "'brian' is not a state. Did you mean 'brain'.*The states are lung, heart"),
        ({"alone": "gut", "only_together": "gut,spleen"}, "gut is in both --alone and --only-together"),
        ({"only_together": ["gut,skin", "gut,spleen"]}, "gut is in both"),
        ({"states": 4, **CONSTRAINTS}, "from 5 to 15 can remain. These stay alone: brain, liver"),
        ({"states": 16}, "from 3 to 15 can remain. These stay alone: liver, vein"),
        ({"merge": "co=lung,vein"}, "'co' cannot name a lump"),
        ({"merge": "a b=lung,vein"}, "cannot name a lump"),
        ({"merge": "lung,vein"}, "not of the form central="),
        ({"merge": "one=lung"}, "needs two or more states"),
        ({"tolerance": 5}, "0.05 for 5%"),
        ({"inverse": "pinv"}, "Choose from weighted, moore-penrose"),
        ({"draws": 0}, "--draws must be a whole number"),
        ({"draws": 100_000}, "there is room for"),
        ({"output": "c_brian"}, "nothing named 'c_brian'"),
        ({"reference": "AGE=3"}, "AGE is not a covariate"),
        ({"reference": "WT=heavy"}, "must be a number"),
        ({"reference": "WT=-70"}, "reference subject"),
        ({"times": None}, "no times at which to compare"),
    ],
)
def test_refusals_say_what_is_possible(options, message):
    with pytest.raises(InputError, match=message):
        kinfold.lump(FULL, DOSE, **{"times": GRID, "draws": 1, **options})


def test_a_scenario_without_a_dose_is_refused():
    with pytest.raises(InputError, match="conc is 0 or undefined at every time"):
        kinfold.lump(FULL, DOSE.assign(AMT=0, RATE=0), times=GRID)


def test_a_tolerance_out_of_reach_gives_the_least_error():
    with pytest.raises(AnalysisError, match=r"least mean error is 0\.\d+, with 15 states"):
        kinfold.lump(FULL, DOSE, merge="odd=adipose,kidney", alone=",".join(
            state.name for state in FULL.states if state.name not in ("adipose", "kidney")
        ), tolerance=1e-4, draws=1, times=GRID)  # fmt: skip


def test_a_search_too_large_to_compile_is_refused():
    with pytest.raises(InputError, match="Sharing 44 states among 42 lumps is past the limit"):
        kinfold.lump(parse_model(many_tissues(44)), INTO_BLOOD, states=44, draws=1, times=[1, 2])
