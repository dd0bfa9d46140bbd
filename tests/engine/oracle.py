"""A slow, plain reading of the dosing rules on SciPy's integrator. It shares no code with the engine."""

import numpy as np
from scipy.integrate import solve_ivp

EARLIER_DOSES = 150


def _run(slopes, state, doses, start, stop):
    """Doses are (entry, state, amount, length); boluses in [start, stop) are given."""
    moments = {moment for entry, _, _, length in doses for moment in (entry, entry + length)}
    edges = [start, *sorted(moment for moment in moments if start < moment < stop), stop]
    state = state.copy()
    for left, right in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        if right == left:
            continue
        rates = np.zeros(len(state))
        for entry, target, amount, length in doses:
            if length == 0 and entry == left:
                state[target] += amount
            elif length > 0 and entry <= left < entry + length:
                rates[target] += amount / length
        solution = solve_ivp(
            lambda t, x, rates=rates: slopes(t, x) + rates,
            (left, right),
            state,
            "LSODA",
            rtol=1e-12,
            atol=1e-20,
        )
        state = solution.y[:, -1]
    return state


def states_at_rows(slopes, initial, rows, lags, fractions):
    """For one subject. No sample may coincide with a dose, and SS 2 needs a linear system."""
    initial = np.array(initial, float)
    state, doses, now, found = initial, [], rows[0]["TIME"], []
    for row in rows:
        time = row["TIME"]
        state = _run(slopes, state, doses, now, time)
        now = time
        if row["EVID"] in (3, 4) or row["SS"] == 1:
            state, doses = initial, []
        if row["EVID"] in (1, 4):
            target = row["CMT"] - 1
            amount = row["AMT"] * fractions[target]
            length = amount / row["RATE"] if row["RATE"] else 0
            repeats = range(-EARLIER_DOSES if row["SS"] else 0, row["ADDL"] + 1)
            series = [(time + k * row["II"] + lags[target], target, amount, length) for k in repeats]
            if row["SS"]:
                steady = _run(slopes, initial, series, time - EARLIER_DOSES * row["II"], time)
                state = steady + (state if row["SS"] == 2 else 0)
            doses += series
        found.append(state)
    return np.array(found)


def random_rows(rng, subject, states, kinds_of_steady_state=(0, 0, 1, 2)):
    """Crosses boluses, infusions, ADDL, steady states and resets."""
    rows, time = [], rng.uniform(-5, 5)
    for position in range(12):
        row = dict(ID=subject, TIME=time, EVID=0, CMT=1, AMT=0.0, RATE=0.0, II=0.0, ADDL=0, SS=0)  # noqa: C408
        kind = rng.choice([0, 0, 0, 0, 0, 1, 1, 1, 3, 4]) if position else 1
        row["EVID"] = int(kind)
        if kind in (1, 4):
            row.update(AMT=rng.uniform(20, 100), CMT=int(rng.choice(states)), ADDL=int(rng.choice([0, 0, 3])))
            row.update(RATE=rng.choice([0, 0, 40, 4.0]), SS=int(rng.choice(kinds_of_steady_state)))
            row["II"] = rng.uniform(4, 12) if row["ADDL"] or row["SS"] else 0.0
        rows.append(row)
        time += rng.uniform(0.1, 9)
    return rows
