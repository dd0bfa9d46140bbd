"""`compare`: fits of the same rows side by side."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kinfold import jit
from kinfold.analyses.selection.nesting import Fitted, Nesting, estimated, nesting, p_value
from kinfold.analyses.selection.same_rows import same_doses, scored, shift_between
from kinfold.api.fitting.comparison import CONTENTS, Compared, Comparison, RatioTest
from kinfold.api.fitting.result import METHOD_NAMES, Fit
from kinfold.api.folders import FITTED, RESULT, read_result
from kinfold.api.inputs import SEED, checked_seed, machine_of
from kinfold.api.models import find_model
from kinfold.api.provenance import Origin, Source
from kinfold.api.records import plain
from kinfold.api.results import PathName, saved
from kinfold.data import Events, data_options, read_events
from kinfold.data.options import one_or_many
from kinfold.errors import InputError
from kinfold.estimate.objective import Method
from kinfold.model import Model

_MOST_FITS = 30
# A larger model that ends this far above a special case of itself has not found its optimum.
_WORSE = 0.05


@dataclass(frozen=True, eq=False)
class _Entry:
    model: Model
    events: Events
    source: Source
    method: str
    converged: bool | None
    used_priors: bool
    ofv: float
    aic: float
    bic: float
    # The Monte Carlo standard error of `ofv`, or 0.
    error: float

    @property
    def count(self) -> int:
        return len(estimated(self.model))


def compare(
    fits: Iterable[PathName | Fit] | Mapping[str, PathName | Fit],
    *,
    nested: bool = False,
    out: PathName | None = None,
    force: bool = False,
    seed: int = SEED,
    threads: int | None = None,
) -> Comparison:
    """Rank fits or their folders by AIC and BIC, and test each against those that are special cases of it.

    Nesting is found by evaluating the models. With `nested`, you vouch for it where it is not found.
    A mapping gives the fits names of your own.
    """
    names = list(map(str, fits)) if isinstance(fits, Mapping) else None
    given = one_or_many(fits.values() if isinstance(fits, Mapping) else fits)
    if not 2 <= len(given) <= _MOST_FITS:
        raise InputError(f"compare takes from 2 to {_MOST_FITS} fits, not {len(given)}.")
    machine = machine_of(threads)
    entries = _named([_of_fit(each) if isinstance(each, Fit) else _of_folder(each) for each in given])
    if names:
        entries = dict(zip(names, entries.values(), strict=True))
    sources = {f"fit_{number}": entry.source for number, entry in enumerate(entries.values(), 1)}
    origin = Origin(checked_seed(seed), {"nested": bool(nested)}, sources)
    if out is not None:
        CONTENTS.destination(out, force, origin)

    shifts, warnings = _shifts(entries)
    remarks = _remarks(entries)
    warnings += [f"{name} is neither ranked nor tested: it {why}." for name, why in remarks.items()]
    sound = {name: entry for name, entry in entries.items() if name not in remarks}
    if error := max((entry.error for entry in sound.values()), default=0):
        warnings.append(f"SAEM's objectives are sampled, with standard errors of up to {error:.2g}.")
    tests = list(_tests(sound, shifts, bool(nested), machine, warnings))
    criteria = {name: (entry.aic + shifts[name], entry.bic + shifts[name]) for name, entry in entries.items()}
    least = [min((criteria[name][k] for name in sound), default=math.nan) for k in (0, 1)]
    compared = {
        name: Compared(
            *(entry.method, entry.converged, entry.count, entry.ofv, *criteria[name]),
            delta_aic=criteria[name][0] - least[0] if name in sound else None,
            delta_bic=criteria[name][1] - least[1] if name in sound else None,
            remark=remarks.get(name, ""),
        )
        for name, entry in entries.items()
    }
    ranking = sorted(sound, key=lambda name: criteria[name][0])
    models = {name: entry.model for name, entry in entries.items()}
    warnings = list(dict.fromkeys(warnings))
    result = Comparison(
        models[next(iter(ranking or models))], warnings, origin, CONTENTS, compared, ranking, tests, models
    )
    return saved(result, out, force)


def _entry(model: Model, events: Events, source: Source, record: Mapping[str, Any]) -> _Entry:
    error = float((record.get("saem") or {}).get("ofv_error") or 0)
    ofv, aic, bic = (math.nan if record[key] is None else float(record[key]) for key in ("ofv", "aic", "bic"))
    priors = bool(record["provenance"]["options"].get("use_priors")) and any(
        p.prior and not p.fixed for p in model.parameters
    )
    return _Entry(
        model, events, source, str(record["method"]), record["converged"], priors, ofv, aic, bic, error
    )


def _of_fit(fit: Fit) -> _Entry:
    record = {
        key: plain(getattr(fit, key))
        for key in ("method", "converged", "ofv", "aic", "bic", "saem", "provenance")
    }
    return _entry(fit.model, fit._events, find_model(fit).source, record)


def _of_folder(given: object) -> _Entry:
    """The fit's rows are read again from the folder's own copy, so the data file need not be at hand."""
    if not isinstance(given, str | os.PathLike) or not os.path.isdir(given):
        shown = given if isinstance(given, str | os.PathLike) else f"A {type(given).__name__}"
        raise InputError(
            f"{shown} is not the folder of a fit. Make one with: kinfold fit MODEL DATA --out FOLDER"
        )
    folder = Path(given)
    record, rows = read_result(folder), folder / "rows.csv"
    if "aic" not in record:
        raise InputError(f"{folder} holds a result, but not that of a fit.")
    found = find_model(folder)
    try:
        options = record["provenance"]["options"]
        reading = data_options(**{key: options.get(key) for key in ("columns", "levels", "units", "missing")})
        try:
            events = read_events(rows, found.model.needs, reading, scored=True)
        except InputError as error:
            raise InputError(f"The rows that {folder} was fitted to cannot be checked. {error}") from None
        if len(events.schedule.observations.step) != record["counts"]["observations"]:
            raise InputError(f"{rows} has been changed since the fit. Fit again.")
        reported = {
            name: each.get("value", each.get("sd"))
            for part in ("parameters", "random")
            for name, each in record[part].items()
        }
        now = {p.name: p.value for p in found.model.parameters} | {e.name: e.sd for e in found.model.effects}
        if now.keys() != reported.keys() or not all(math.isclose(now[name], reported[name]) for name in now):
            raise InputError(f"{folder / FITTED} has been changed since the fit. Fit again.")
        source = Source(folder.resolve().name, found.source.digest, (*found.source.files, rows.absolute()))
        return _entry(found.model, events, source, record)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(f"{folder / RESULT} is damaged: it lacks what a fit records.") from None


def _named(entries: list[_Entry]) -> dict[str, _Entry]:
    """By folder, or else by model. A name that is shared gets the fit's place in the call."""
    uses = Counter(entry.source.name for entry in entries)
    return {
        entry.source.name + (f" ({number})" if uses[entry.source.name] > 1 else ""): entry
        for number, entry in enumerate(entries, 1)
    }


def _shifts(entries: Mapping[str, _Entry]) -> tuple[dict[str, float], list[str]]:
    rows = {name: scored(entry.events) for name, entry in entries.items()}
    (leader, first), shifts, warnings = next(iter(rows.items())), {}, []
    for name, other in rows.items():
        if (shift := shift_between(first, other)) is None:
            how = (
                f"both have {first.size}, but with other times, values or censoring"
                if first.size == other.size
                else f"{leader} has {first.size}, and {name} has {other.size}"
            )
            raise InputError(
                f"{leader} and {name} are fits of different rows: {how}. Their likelihoods cannot be "
                "compared. Fit both to the same rows, with the same --where."
            )
        shifts[name] = shift
        if not same_doses(first, other):
            warnings.append(
                f"{leader} and {name} have the same observations but other doses. Check the tables."
            )
    # Where all models work in one unit, each AIC stays what its fit reported.
    if all(math.isclose(shift, shifts[leader], abs_tol=1e-6) for shift in shifts.values()):
        return dict.fromkeys(shifts, 0.0), warnings
    return shifts, [
        *warnings,
        "The models have DV in different units. AIC and BIC are converted to the table's.",
    ]


def _remarks(entries: Mapping[str, _Entry]) -> dict[str, str]:
    """Why a fit's likelihood is not a maximum, or not on the scale of the first that is."""
    remarks, leading = {}, ""
    for name, entry in entries.items():
        if entry.method == "bayes":
            remarks[name] = "is Bayesian, and the likelihood at its medians is no maximum"
        elif not entry.converged:
            remarks[name] = "was not estimated" if entry.converged is None else "did not converge"
        elif entry.used_priors:
            remarks[name] = "used priors, so its likelihood is no maximum"
        # Without random effects, every method gives the exact likelihood.
        elif any(e.sd for e in entry.model.effects) and entry.method != (leading := leading or entry.method):
            ours, theirs = METHOD_NAMES.get(entry.method), METHOD_NAMES.get(leading)
            remarks[name] = f"used {ours}, which approximates the likelihood otherwise than {theirs}"
    return remarks


def _tests(
    sound: Mapping[str, _Entry],
    shifts: Mapping[str, float],
    vouched: bool,
    machine: jit.Machine,
    warnings: list[str],
) -> Iterator[RatioTest]:
    unknown = []
    for pair in itertools.combinations(sound, 2):
        small, large = sorted(pair, key=lambda name: sound[name].count)
        if not (freedom := sound[large].count - sound[small].count):
            continue
        method: Method = "laplace" if sound[large].method == "laplace" else "focei"
        fitted = (
            Fitted(sound[name].model, sound[name].events, method, shifts[name]) for name in (small, large)
        )
        found = nesting(next(fitted), next(fitted), machine)
        if found is None and not vouched:
            unknown.append(f"{small} in {large}")
            continue
        fall = sound[small].aic + shifts[small] - sound[large].aic - shifts[large] + 2 * freedom
        if is_worse := fall < -_WORSE - 3 * math.hypot(sound[small].error, sound[large].error):
            warnings.append(
                f"{large} contains {small}, yet its objective is {-fall:.3g} higher, so its fit has not "
                f"found the optimum and there is no test. Fit it again with --start-from {small}."
            )
        p = None if is_worse else p_value(fall, freedom, bool(found and found.on_bound))
        yield RatioTest(small, large, fall, freedom, p, bool(found and found.on_bound), _hypothesis(found))
        if found and found.idle:
            warnings.append(
                f"In {large}, {', '.join(found.idle)} has no influence under a hypothesis that is tested. "
                "The chi-squared distribution does not hold there, so such a p-value is only a guide."
            )
    if unknown:
        warnings.append(
            f"Not found to be nested, and so not tested: {'; '.join(unknown)}. Go by AIC or BIC. If they are "
            "nested under other names, give --nested."
        )


def _hypothesis(found: Nesting | None) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in found.null.items()) if found else "by --nested"
