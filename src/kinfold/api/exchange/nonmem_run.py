"""A fit as the files that a NONMEM run leaves behind, for xpose and other tools that read those."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations_with_replacement

import numpy as np

from kinfold.api.fitting.result import Fit
from kinfold.arrays import Floats
from kinfold.engine import predict
from kinfold.interop.export.nonmem import RESIDUALS, ControlStream
from kinfold.interop.export.nonmem_error import LOG_OF_NOTHING
from kinfold.interop.export.nonmem_values import Eta
from kinfold.model import Model
from kinfold.model.declarations import name_key
from kinfold.version import VERSION

_METHODS = {"focei": "First Order Conditional Estimation", "laplace": "Laplacian Conditional Estimation"}
_PROBLEM = "Problem=1 Subproblem=0 Superproblem1=0 Iteration1=0 Superproblem2=0 Iteration2=0"
# The rows of an .ext file, and what it gives as the standard error of something that has none.
_FINAL, _ERRORS, _AS_SDS, _ERRORS_AS_SDS, _FIXED = (-(10**9) - k for k in (0, 1, 4, 5, 6))
_NO_ERROR = 1e10


def run_files(
    fit: Fit, model: Model, converged: bool | None, stream: ControlStream, stem: str
) -> dict[str, str]:
    """By name. `fit` is the evaluation of `model`, which has the uncertainty of its estimates."""
    method = f"{_METHODS[fit.method]} with Interaction"
    title = f"TABLE NO.     1: {method}: {_PROBLEM}"
    estimates = _Estimates(model, stream.etas)
    goal = title.replace(_PROBLEM, f"Goal Function=MINIMUM VALUE OF OBJECTIVE FUNCTION: {_PROBLEM}")
    files = {
        f"{stem}.lst": _listing(fit, converged, stream, method),
        f"{stem}.ext": _table(goal, ["ITERATION", *estimates.labels, "OBJ"], estimates.rows(fit.ofv)),
        f"{stem}.phi": _table(title, *_individuals(fit, stream, estimates.etas)),
    }
    if estimates.complete:
        errors = np.sqrt(estimates.covariance.diagonal())
        correlation = estimates.covariance / np.outer(*[np.where(errors > 0, errors, 1)] * 2)
        np.fill_diagonal(correlation, errors)
        for suffix, matrix in (("cov", estimates.covariance), ("cor", correlation)):
            rows = [[label, *row] for label, row in zip(estimates.labels, matrix.tolist(), strict=True)]
            files[f"{stem}.{suffix}"] = _table(title, ["NAME", *estimates.labels], rows)
    columns = _columns(fit, stream, estimates.etas)
    for file, keys in stream.tables.items():
        values = np.column_stack([columns[key] for key in keys.values()])
        files[file] = _table("TABLE NO.  1", keys, values.tolist())
    return files


def _table(title: str, headings: Iterable[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return f"{value:17.10E}".replace("NAN", "NaN") if isinstance(value, float) else f"{value!s:<17}"

    lines = (" " + " ".join(map(cell, row)).rstrip() for row in [list(headings), *rows])
    return "\n".join([title, *lines]) + "\n"


class _Estimates:
    """THETA, SIGMA and the lower triangle of OMEGA, with their covariance by the delta method."""

    def __init__(self, model: Model, blocks: list[list[Eta]]) -> None:
        self.etas = etas = [eta for block in blocks for eta in block]
        block_of = {eta: k for k, block in enumerate(blocks) for eta in block}
        effects, correlation = model.effects, model.effect_correlation()
        # Label, value, value as an SD or a correlation, whether fixed, and slopes by `Uncertainty`'s names.
        entries: list[tuple[str, float, float, bool, dict[tuple[str, ...], float]]] = [
            (f"THETA{k}", p.value, 0.0, p.fixed, {(p.name,): 1.0}) for k, p in enumerate(model.parameters, 1)
        ]
        entries.append(("SIGMA(1,1)", 1.0, 1.0, True, {}))
        own: list[tuple[str, ...]] = [(p.name,) for p in model.parameters] + [()]
        for j, i in sorted(combinations_with_replacement(range(len(etas)), 2), key=lambda pair: pair[::-1]):
            first, second = effects[etas[i].effect], effects[etas[j].effect]
            linked = block_of[etas[i]] == block_of[etas[j]]
            rho = float(correlation[etas[i].effect, etas[j].effect]) if linked else 0.0
            key = (first.name,) if i == j else name_key(f"{first.name},{second.name}")
            slopes: dict[tuple[str, ...], float] = {(first.name,): rho * second.sd}
            slopes[second.name,] = rho * first.sd
            slopes[key] = 2 * first.sd if i == j else first.sd * second.sd
            # Later occasions repeat the first, and count as fixed.
            fixed = first.fixed or not linked or etas[i].occasion > 0
            label = f"OMEGA({i + 1},{j + 1})"
            entries.append((label, rho * first.sd * second.sd, first.sd if i == j else rho, fixed, slopes))
            own.append(key)
        if not etas:
            entries.append(("OMEGA(1,1)", 0.0, 0.0, True, {}))
            own.append(())
        self.labels, self.values, self.as_sds, self.fixed, all_slopes = zip(*entries, strict=True)
        names = [name_key(name) for name in model.uncertainty.names] if model.uncertainty else []
        given = model.uncertainty.covariance if model.uncertainty else np.zeros((0, 0))
        jacobian = np.array([[slopes.get(name, 0.0) for name in names] for slopes in all_slopes])
        jacobian[np.array(self.fixed)] = 0
        self.covariance: Floats = jacobian @ given @ jacobian.T
        plain_errors = dict(zip(names, np.sqrt(given.diagonal()).tolist(), strict=True))
        known = [key in plain_errors and not fixed for key, fixed in zip(own, self.fixed, strict=True)]
        self.errors = np.where(known, np.sqrt(self.covariance.diagonal()), _NO_ERROR).tolist()
        self.errors_as_sds = np.where(known, [plain_errors.get(key, 0.0) for key in own], _NO_ERROR).tolist()
        self.errors_as_sds[: len(model.parameters)] = [0.0] * len(model.parameters)
        self.any_known = any(known)
        # A matrix with a row of zeros for something estimated would claim that it is exact.
        self.complete = self.any_known and bool(np.all(np.logical_or(known, self.fixed)))

    def rows(self, ofv: float) -> list[list[object]]:
        rows: dict[int, Sequence[float]] = {0: self.values, _FINAL: self.values, _AS_SDS: self.as_sds}
        rows |= {_ERRORS: self.errors, _ERRORS_AS_SDS: self.errors_as_sds} if self.any_known else {}
        rows[_FIXED] = self.fixed
        return [
            [code, *map(float, rows[code]), ofv if code in (0, _FINAL) else 0.0]
            for code in sorted(rows, reverse=True)
        ]


def _entries(fit: Fit, etas: Sequence[Eta]) -> list[int]:
    layout = fit._estimation.engine.layout
    known = list(zip(layout.effect.tolist(), layout.occasion.tolist(), strict=True))
    return [known.index(eta) for eta in etas]


def _individuals(
    fit: Fit, stream: ControlStream, etas: Sequence[Eta]
) -> tuple[list[str], list[list[object]]]:
    assert stream.data
    estimation, entries = fit._estimation, _entries(fit, etas)
    firsts = np.searchsorted(stream.data.steps, fit._events.schedule.starts[:-1])
    lower = np.tril_indices(len(etas))
    variances = estimation.effect_covariances[:, entries][:, :, entries][:, *lower]
    values = np.column_stack([estimation.effects[:, entries], variances, estimation.shares]).tolist()
    headings = [f"ETA({k + 1})" for k in range(len(etas))]
    headings += [f"ETC({i + 1},{j + 1})" for i, j in zip(*lower, strict=True)]
    identifiers = stream.data.columns["@ID"][firsts].astype(int).tolist()
    return ["SUBJECT_NO", "ID", *headings, "OBJ"], [
        [k + 1, identifiers[k], *row] for k, row in enumerate(values)
    ]


def _columns(fit: Fit, stream: ControlStream, etas: Sequence[Eta]) -> Mapping[str, Floats]:
    """Per row of the data set. As in NONMEM's tables, a row that is not scored has residuals of 0."""
    assert stream.data
    data, model, fitted = stream.data, fit.model, fit.diagnostics.fitted
    schedule, columns = fit._events.schedule, dict(data.columns)
    logged = data.logged(model)
    for key, predictions in (("@PRED", fitted.typical), ("@IPRED", fitted.individual)):
        values = fitted.read(predictions, "prediction", data.endpoints, data.steps)
        with np.errstate(divide="ignore", invalid="ignore"):
            columns[key] = np.where(logged, np.where(values <= 0, LOG_OF_NOTHING, np.log(values)), values)
    scored = columns["@MDV"] == 0
    for word in RESIDUALS:
        columns[f"@{word}"] = np.zeros(len(data.steps))
        columns[f"@{word}"][scored] = fit.diagnostics.samples[word]
    effects = fitted.effects[schedule.subject_of(data.steps)]
    columns |= {f"@ETA{k}": effects[:, entry] for k, entry in enumerate(_entries(fit, etas), 1)}
    named = [key for keys in stream.tables.values() for key in keys.values() if key not in columns]
    if named:
        nodes = [model.nodes_by_name[word] for word in named]
        found = predict(fitted.engine, nodes, fitted.parameters, fitted.effects).values
        columns |= dict(zip(named, found[:, data.steps], strict=True))
    return columns


def _listing(fit: Fit, converged: bool | None, stream: ControlStream, method: str) -> str:
    """The control stream and the few lines that other tools look for. It says who wrote it."""
    outcome = {True: "0MINIMIZATION SUCCESSFUL", False: "0MINIMIZATION TERMINATED", None: " NOT ESTIMATED"}
    shrinkage = fit._estimation.shrinkage
    shares = [
        shrinkage.get(fit.model.effects[eta.effect].name, 1.0) for block in stream.etas for eta in block
    ]
    lines = [
        stream.text,
        "NM-TRAN MESSAGES",
        f"  None: these results are those of kinfold {VERSION}, and NONMEM was not run.",
        " PROBLEM NO.:         1",
        f" TOT. NO. OF OBS RECS: {fit.counts.observations:8d}",
        f" TOT. NO. OF INDIVIDUALS: {fit.counts.subjects:8d}",
        " #TBLN:      1",
        f" #METH: {method}",
        " #TERM:",
        outcome[converged],
        " NO. OF FUNCTION EVALUATIONS USED:      0",
        " ETASHRINKSD(%) " + " ".join(f"{100 * share:11.4E}" for share in shares),
        " #TERE:",
        f" #OBJV:{'*' * 20} {fit.ofv:15.3f} {'*' * 20}",
    ]
    return "\n".join(lines) + "\n"
