"""The schedule against a reading that walks the rows one by one, in exact arithmetic."""

from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from fractions import Fraction
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinfold.arrays import Floats, Indices
from kinfold.data import PER_DOSE, CovariateNeed, read_events
from kinfold.data.headers import ROLES
from kinfold.errors import InputError
from tests.data.tables import ORAL, PKPD, values_at, with_covariate

BETWEEN = ("next", "previous", "linear")
NEEDS = replace(
    ORAL, covariates=tuple(CovariateNeed(name, between=name) for name in BETWEEN), occasions=("OCC", PER_DOSE)
)


def tenths(low, high):
    """Most tenths have no exact binary form, so that ties rest on the handling of rounding."""
    return st.integers(low, high).map(lambda count: Fraction(count, 10))


@st.composite
def tables(draw, evids=(0, 0, 1, 1, 2, 3, 4), steady=(0, 0, 1, 2)):
    rows = []
    for subject in range(draw(st.integers(1, 3))):
        time = draw(tenths(-3, 3))
        for _ in range(draw(st.integers(1, 7))):
            evid = draw(st.sampled_from(evids))
            time += draw(tenths(-6 if evid >= 3 else 0, 6))
            row = {"ID": subject, "TIME": time, "EVID": evid, "AMT": 0, "II": 0, "ADDL": 0, "SS": 0}
            if evid in (1, 4):
                row |= {
                    "AMT": len(rows) + 1,
                    "ADDL": draw(st.integers(0, 6)),
                    "SS": draw(st.sampled_from(steady)),
                }
                row["II"] = draw(tenths(1, 3)) if row["ADDL"] or row["SS"] else 0
            rows.append(row | {name: draw(st.integers(1, 2)) for name in (*BETWEEN, "OCC")})
    return rows


grids = st.sets(tenths(-4, 30), max_size=6).map(sorted)


def read(rows, needs=NEEDS):
    return read_events(pd.DataFrame(rows).astype(float), needs, scored=False)


def between_rows(earlier, later, time):
    gap = later["TIME"] - earlier["TIME"]
    share = (time - earlier["TIME"]) / gap if gap else 0
    linear = earlier["linear"] + share * (later["linear"] - earlier["linear"])
    return [later["next"], earlier["previous"], linear, later["OCC"]]


def at_row(row):
    return between_rows(row, row, row["TIME"])


def walk_period(rows, end, grid):
    """(time, is listed, amount, held, own) for each step. `end` is None if the clock restarts."""
    pending, steps = [], []
    times = [time for time in grid if time >= rows[0]["TIME"] and (end is None or time < end)]

    def catch_up(earlier, later, is_due, is_passed):
        repeats = [(time, False, row) for time, row in pending if is_due(time)]
        added = [(time, True, None) for time in times if is_passed(time)]
        pending[:] = [pair for pair in pending if not is_due(pair[0])]
        times[:] = [time for time in times if not is_passed(time)]
        for time, listed, row in sorted(repeats + added, key=lambda step: step[:2]):
            held = at_row(earlier) if time == earlier["TIME"] else between_rows(earlier, later, time)
            steps.append((time, listed, row["AMT"] if row else 0, held, at_row(row) if row else held))

    for earlier, row in zip([rows[0], *rows], rows, strict=False):
        now, replaces = row["TIME"], row["SS"] == 1
        catch_up(earlier, row, lambda t, now=now, cut=replaces: t < now if cut else t <= now, now.__gt__)
        steps.append((now, True, row["AMT"], between_rows(earlier, row, now), at_row(row)))
        if replaces:
            pending.clear()
        pending += [(now + k * row["II"], row) for k in range(1, row["ADDL"] + 1)]
    horizon = max([rows[-1]["TIME"], *grid])
    catch_up(rows[-1], rows[-1], lambda time: time <= horizon if end is None else time < end, lambda _: True)
    return steps


def walk(rows, grid):
    for _, group in groupby(rows, lambda row: row["ID"]):
        periods, occasions = [], []
        for row in group:
            if row["OCC"] not in occasions:
                occasions.append(row["OCC"])
            if row["EVID"] >= 3 or not periods:
                periods.append([])
            periods[-1].append(row | {"OCC": occasions.index(row["OCC"])})
        for period, following in zip(periods, [*periods[1:], None], strict=True):
            end = following and following[0]["TIME"]
            dosed = any(row["AMT"] for row in period)
            if following and (end < period[-1]["TIME"] or (end == period[0]["TIME"] and dosed)):
                end = None
            for number, step in enumerate(walk_period(period, end, grid)):
                yield (number == 0, *step)


def amounts(schedule):
    return np.append(schedule.doses.amount, 0)[schedule.dose]


def context_values(schedule, contexts):
    covariates = [values_at(schedule, contexts, column) for column in range(len(BETWEEN))]
    return np.column_stack([*covariates, schedule.contexts.occasions[contexts]])


def assert_native(record):
    for field in fields(record):
        value = getattr(record, field.name)
        if is_dataclass(value):
            assert_native(value)
        elif isinstance(value, np.ndarray):
            assert value.flags.c_contiguous
            assert value.dtype == {Floats: np.float64, Indices: np.int32}[field.type], field.name


@settings(max_examples=200)
@given(tables(), grids)
def test_the_schedule_matches_a_plain_reading(rows, grid):
    events = read(rows).with_times([float(time) for time in grid])
    schedule = events.schedule
    reset, time, listed, amount, held, own = (
        np.array(part, float) for part in zip(*walk(rows, grid), strict=True)
    )
    assert_native(schedule)
    assert schedule.time == pytest.approx(time, abs=1e-12)
    assert (np.diff(schedule.time)[schedule.reset[1:] == 0] >= 0).all()
    assert schedule.reset.tolist() == reset.tolist()
    assert schedule.row.tolist() == np.where(listed, listed.cumsum() - 1, -1).tolist()
    # Repeats of different series that are due together may come in either order.
    order = np.lexsort((amounts(schedule), time, (listed + np.roll(listed, 1)).cumsum()))
    assert amounts(schedule)[order].tolist() == amount.tolist()
    assert context_values(schedule, schedule.held)[order, :4] == pytest.approx(held)
    assert context_values(schedule, schedule.own)[order, :4] == pytest.approx(own)
    assert not schedule.contexts.slopes[schedule.own].any()
    assert events.frame["TIME"].tolist() == schedule.time[schedule.row >= 0].tolist()
    assert events.frame[list(BETWEEN)].to_numpy() == pytest.approx(own[listed == 1, :3])


@given(tables(), grids)
def test_added_times_change_nothing_at_the_rows(rows, grid):
    plain = read(rows)
    wider = plain.with_times([float(time) for time in grid])
    is_input = wider.frame["AMT"].notna().to_numpy()
    before, after = (plain.schedule.row >= 0), np.flatnonzero(wider.schedule.row >= 0)[is_input]
    pd.testing.assert_frame_equal(wider.frame[is_input].reset_index(drop=True), plain.frame)
    np.testing.assert_allclose(wider.time_after_dose[after], plain.time_after_dose[before], atol=1e-12)
    for which in ("held", "own"):
        old, new = (context_values(e.schedule, getattr(e.schedule, which)) for e in (plain, wider))
        assert new[after].tolist() == old[before].tolist()


@given(tables(evids=(0, 1), steady=(0,)))
def test_addl_equals_the_doses_written_out(rows):
    last = {row["ID"]: row["TIME"] for row in rows}
    repeats = [
        row | {"TIME": time}
        for row in rows
        for k in range(1, row["ADDL"] + 1)
        if (time := row["TIME"] + k * row["II"]) <= last[row["ID"]]
    ]
    written = sorted(repeats + rows, key=lambda row: (row["ID"], row["TIME"]))
    needs = replace(ORAL, occasions=(PER_DOSE,))
    short, long = (
        read(rows, needs).schedule,
        read([row | {"II": 0, "ADDL": 0} for row in written], needs).schedule,
    )
    assert short.time == pytest.approx(long.time, abs=1e-12)
    assert short.starts.tolist() == long.starts.tolist()
    assert amounts(short).cumsum()[short.row >= 0].tolist() == amounts(long).cumsum()[short.row >= 0].tolist()
    assert short.contexts.occasions[short.held].tolist() == long.contexts.occasions[long.held].tolist()


CELLS = [
    "0",
    "0",
    "1",
    "1",
    "2",
    ".",
    "-1",
    "0.5",
    "101",
    "<1",
    "BLQ",
    "8:00",
    "1,5",
    "2021-03-04",
    "x",
    "1e99",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*list(ROLES)[2:], "WT"]), unique=True, max_size=4), st.booleans(), st.data())
def test_any_table_is_read_or_refused_with_a_message(columns, scored, data):
    names = ["ID", "TIME", *columns]
    rows = data.draw(st.lists(st.tuples(*[st.sampled_from(CELLS)] * len(names)), min_size=1, max_size=3))
    needs = with_covariate("WT", between="linear") if "WT" in columns else PKPD if "DVID" in columns else ORAL
    with suppress(InputError):
        events = read_events(pd.DataFrame(rows, columns=names), needs, scored=scored).with_times([0.5, 9])
        assert np.isfinite(events.schedule.time).all()
        assert len(events.frame) == len(events.endpoint) == events.schedule.row.max() + 1
        assert events.seen.keys() <= events.covariate_columns.keys()
