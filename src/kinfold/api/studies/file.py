"""Reads a study file, and prepares each combination of its scenarios, designs and populations."""

import itertools
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import get_args

from kinfold.analyses.selection.options import Criterion, Options
from kinfold.analyses.selection.study.preparation import analysis_model, concerning, prepared
from kinfold.analyses.selection.study.settings import Analysis, Comparison, Setting
from kinfold.api.caveats import caveat_warnings, require_known
from kinfold.api.models import find_model
from kinfold.api.studies.designs import read_design, read_doses, read_target
from kinfold.api.studies.populations import read_population, with_default_units
from kinfold.api.studies.sections import Section
from kinfold.errors import InputError
from kinfold.estimate import CovarianceKind, Method
from kinfold.model import Model, Prior
from kinfold.model.faults import suggestion

MOST_SETTINGS = 500
TOP_KEYS = (
    "format title model model_units set replicates level scenarios designs populations analyses targets tests"
)
# What a study without such a section calls its only one.
_ONLY = {"scenarios": "true", "analyses": "fit", "populations": "design"}


@dataclass(frozen=True, eq=False)
class StudyPlan:
    model: Model
    settings: list[Setting]
    warnings: list[str]


def read_study(top: Section, only: Collection[str]) -> StudyPlan:
    """`only` names the scenarios, designs, populations or analyses to run in place of all of their kind."""
    warnings: list[str] = []
    kinds = {
        kind: top.sections(kind) for kind in ("scenarios", "designs", "populations", "analyses", "targets")
    }
    if not kinds["designs"]:
        top.fail("has no design. Add one, such as [designs.main] with `doses` and `times`.")
    for kind, name in _ONLY.items():
        kinds[kind] = kinds[kind] or {name: top.section(kind).section(name)}
    for name in only:
        if name not in (known := [each for group in kinds.values() for each in group]):
            raise InputError(f"--only {name}: {top.file} has nothing of that name.{suggestion(name, known)}")
    model = _with_set(top, _model(top, top, warnings))
    truths = {name: _truth(top, section, model, warnings) for name, section in kinds["scenarios"].items()}
    analyses = {name: _analysis(top, section, warnings) for name, section in kinds["analyses"].items()}
    tests = {name: _test(section, analyses) for name, section in top.sections("tests").items()}
    models = [model, *truths.values(), *(each.model for each in analyses.values() if each.model)]
    _require_same_endpoints(top, models)
    units = {
        need.name.upper(): need.unit for each in reversed(models) for need in each.covariates if need.unit
    }
    designs = {
        name: read_design(section, model, units, warnings) for name, section in kinds["designs"].items()
    }
    wanted = [need.name for each in models for need in each.covariates]
    wanted += [name for each in analyses.values() for name in each.options.columns]
    wanted += [dose.per for each in kinds["designs"].values() for dose in read_doses(each, model) if dose.per]
    cohorts = {
        name: with_default_units(read_population(section, set(map(str.upper, wanted)), warnings), units)
        for name, section in top.sections("populations").items()
    }
    if not cohorts and not all("table" in each for each in kinds["designs"].values()):
        top.fail("has no population. Add one, such as [populations.main] with `subjects = 20`.")

    def chosen(kind: str, scenario: Section | None = None) -> list[str]:
        names = scenario.names(kind, kinds[kind]) if scenario and kind in scenario else list(kinds[kind])
        return [name for name in dict.fromkeys(names) if name in only or kinds[kind].keys().isdisjoint(only)]

    runs = [
        (scenario, design, population)
        for scenario in chosen("scenarios")
        if chosen("analyses", section := kinds["scenarios"][scenario])
        for design, population in itertools.product(
            chosen("designs", section), chosen("populations", section)
        )
    ]
    if not 1 <= len(runs) <= MOST_SETTINGS:
        top.fail(f"has {len(runs):,} combinations to run, and a study takes 1 to {MOST_SETTINGS}.")
    settings = []
    for scenario, design, population in runs:
        section, truth = kinds["scenarios"][scenario], truths[scenario]
        own = {name: analyses[name] for name in chosen("analyses", section)}
        targets = {
            name: read_target(kinds["targets"][name], kinds["designs"][design], model, units)
            for name in chosen("targets", section)
        }
        runnable = {name: test for name, test in tests.items() if {test.full, test.reduced} <= {*own, None}}
        names = (scenario, design, population)
        with concerning(
            f"{top.file}, scenario {scenario}, design {design}" + f", population {population}" * bool(cohorts)
        ):
            for name, analysis in own.items():
                with concerning(f"analysis {name}"):
                    require_known(analysis_model(analysis, truth), "estimation")
            setting, remarks = prepared(
                names, truth, designs[design], cohorts.get(population), own, targets, runnable
            )
        settings.append(setting)
        warnings += [*caveat_warnings(truth), *remarks]
    return StudyPlan(model, settings, list(dict.fromkeys(warnings)))


def _model(top: Section, section: Section, warnings: list[str]) -> Model:
    path, name = section.path("model"), section.get("model", str)
    # Only a bundled model's name is taken as it stands; the working directory plays no part.
    is_bundled = not (os.path.exists(path) or path.suffix or os.path.exists(name))
    with section.at("model"):
        found = find_model(name if is_bundled else path)
    if found.published and not top.get("model_units", bool, default=False):
        section.fail(
            f"a library model guesses no units. See its own with `kinfold library {name}`; if the study's "
            "numbers are in them wherever they state none, add `model_units = true` at the top.",
            "model",
        )
    section.record("model", found.source)
    warnings += found.warnings
    return found.model


def _with_set(section: Section, model: Model) -> Model:
    values = section.mapping("set", float)
    with section.at("set"):
        return model.with_values(values)


def _truth(top: Section, section: Section, model: Model, warnings: list[str]) -> Model:
    section.allow("model set designs populations analyses targets")
    truth = _with_set(section, _model(top, section, warnings) if "model" in section else model)
    with section.at():
        require_known(truth)
    return truth


def _analysis(top: Section, section: Section, warnings: list[str]) -> Analysis:
    section.allow(
        "model set fix keep on try forms centres weight exponents criterion forward backward priors "
        "use_priors method covariance mistaken_recentring"
    )
    on, tried, forms, keep, fixed = (
        tuple(section.items(key, str)) for key in ("on", "try", "forms", "keep", "fix")
    )
    if bool(on) != bool(tried):
        section.fail('a search needs both `on` and `try`, as in on = ["cl"] and try = ["WT"].')
    usual = Options()
    keywords = {
        "centres": section.mapping("centres", float, str),
        "weight": section.get("weight", str, default=None),
        "exponents": section.mapping("exponents", float),
        "criterion": section.choice("criterion", get_args(Criterion), usual.criterion),
        "forward": section.number("forward", 0, 1, usual.forward),
        "backward": section.number("backward", 0, 1, usual.backward),
        "method": section.choice("method", get_args(Method), usual.method),
    }
    with section.at():
        options = Options(on, tried, forms, keep, **keywords)
    return Analysis(
        _model(top, section, warnings) if "model" in section else None,
        section.mapping("set", float),
        fixed,
        options,
        {name: _prior(section.section("priors").section(name)) for name in section.mapping("priors", dict)},
        section.get("use_priors", bool, default=False),
        section.choice("covariance", get_args(CovarianceKind), "sandwich"),
        section.get("mistaken_recentring", bool, default=False),
    )


def _prior(section: Section) -> Prior:
    is_normal = "median" not in section
    section.allow("mean sd" if is_normal else "median cv")
    arguments = {key: section.number(key) for key in (("mean", "sd") if is_normal else ("median", "cv"))}
    with section.at():
        return Prior("normal" if is_normal else "lognormal", arguments)


def _test(section: Section, analyses: Mapping[str, Analysis]) -> Comparison:
    section.allow("full reduced relation alpha")
    if ("reduced" in section) == ("relation" in section):
        section.fail("needs either `reduced`, another analysis, or `relation`, one that `full` keeps.")
    return Comparison(
        section.choice("full", analyses),
        section.choice("reduced", analyses, None),
        section.get("relation", str, default=None),
        section.number("alpha", 0, 1, 0.05),
    )


def _require_same_endpoints(top: Section, models: Iterable[Model]) -> None:
    lists = {tuple(need.name for need in each.endpoints): each.name for each in models}
    if len(lists) > 1 and max(map(len, lists)) > 1:
        shown = "; ".join(f"{name} has {', '.join(endpoints)}" for endpoints, name in lists.items())
        top.fail(f"its models must observe the same endpoints in the same order, but {shown}.")
