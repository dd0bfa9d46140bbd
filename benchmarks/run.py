"""Times each job beside its peer, checks that the answers agree, and prints Markdown.

Usage: python -m benchmarks.run [SECTION or JOB]...
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import kinfold
from benchmarks import (
    bayes,
    cluster,
    covariates,
    coverage,
    dosing,
    evaluation,
    individual,
    paediatric,
    processors,
    release,
    saem,
    uncertainty,
    web,
    whole_body,
)
from benchmarks.jobs import FITS, MODELS, SHARED, SIMULATIONS, sparse_study
from benchmarks.timing import KINFOLD, agree, disagreements, duration, fastest, heading, peer, process, row
from kinfold.data import read_events
from kinfold.engine import Engine, predict
from kinfold.model import read_model
from tests.reference.cases import CASES, as_nonmem


def warm_fit(path, table, threads=1, **options):
    return fastest(lambda: kinfold.fit(path, table, standard_errors=False, threads=threads, **options))


def fits(jobs):
    heading("Fits beside nlmixr2", "job", "kinfold", "nlmixr2", "ratio", "OFV", "nlmixr2's OFV")
    for job in jobs:
        model, make = FITS[job]
        (found, seconds), other = warm_fit(MODELS / f"{model}.kin", make()), peer(job)
        theirs, ofv = other["warm_s"] or other["cold_s"], other["result"]["ofv"]
        label = duration(theirs) + ("" if other["warm_s"] else " (cold)")
        row(job, duration(seconds), label, f"{theirs / seconds:,.0f}", f"{found.ofv:.2f}", f"{ofv:.2f}")
        agree(job, found.converged and ofv - 5 < found.ofv < ofv + 0.1)


def written_out(doses, times):
    """The same job as a table with a row for every dose and output."""
    count = doses.ADDL[0] + 1 if "ADDL" in doses else 1
    given = doses.TIME[0] + np.arange(count) * (doses.II[0] if count > 1 else 0)
    design = pd.DataFrame({"TIME": np.concatenate([given, times]), "EVID": [1] * count + [0] * len(times)})
    table = doses.drop(columns=["TIME", "II", "ADDL"], errors="ignore").merge(
        design.sort_values("TIME", kind="stable"), how="cross"
    )
    return table.assign(**{name: table[name] * table.EVID for name in ("AMT", "RATE") if name in table})


def simulation_error(path, table, found):
    """As the peer measures its own, against Rodas4 at a tolerance of 1e-11, on the first 200 subjects."""
    model, table = read_model(path), table[table.ID <= 200]
    schedule = read_events(table, model.needs, scored=False).schedule
    engine = Engine(model.equations, schedule, tolerance=1e-11, solver="Rodas4")
    values = np.array([parameter.value for parameter in model.parameters])
    tight = predict(engine, [model.nodes_by_name["conc"]], values).values.reshape(200, -1)
    scale = np.maximum(abs(tight), 1e-6 * tight.max(1, keepdims=True))
    return (abs(found[: tight.size].reshape(200, -1) - tight) / scale).max()


def simulations(jobs):
    columns = ("job", "doses and `times`", "ratio", "every row", "ratio", "rxode2", "error", "rxode2's error")
    heading("Simulations beside rxode2", *columns)
    for job in jobs:
        path, (doses, times), other = MODELS / f"{job}.kin", SIMULATIONS[job](), peer(job)
        table, cells = written_out(doses, times), []
        for data, added in ((doses, times), (table, None)):
            found, seconds = fastest(
                lambda: kinfold.simulate(path, data, typical=True, times=added, threads=1).table  # noqa: B023
            )
            cells += [duration(seconds), f"{other['warm_s'] / seconds:.1f}"]
            mean = found.PRED[~(found.AMT > 0)].mean()
            agree(job, abs(mean / other["result"]["tight_mean"]["conc"] - 1) < 1e-6)
        error, theirs = simulation_error(path, table, found.PRED.to_numpy()), other["result"]["max_rel_error"]
        row(job, *cells, duration(other["warm_s"]), f"{error:.0e}", f"{theirs:.0e}")
        agree(job, error < max(theirs, 1e-9))


def references(names):
    columns = ("case", "kinfold", "NONMEM", "ratio", "OFV at its estimates", "OFV reached", "NONMEM's OFV")
    heading("NONMEM's recorded fits", *columns, "largest gap in SEs")
    for name in names:
        case = CASES[name]
        table, expected = case.table(SHARED), case.expected(SHARED)
        options = {"method": case.method, **case.data_options}
        slow = expected["estimation_seconds"] > 100
        found, seconds = warm_fit(case.path, table, threads=2 if slow else 1, **options)
        there = kinfold.fit(case.model_at_estimates(SHARED), table, estimate=False, **options)
        gaps = [
            abs(as_nonmem(found.model, quantity)[0] - entry["estimate"]) / entry["se"]
            for quantity, entry in expected["parameters"].items()
            if entry["se"]
        ]
        theirs = expected["estimation_seconds"]
        times = duration(seconds) + " (2 threads)" * slow, duration(theirs), f"{theirs / seconds:,.0f}"
        objectives = (f"{ofv:.3f}" for ofv in (there.ofv, found.ofv, expected["ofv"]))
        row(name, *times, *objectives, f"{max(gaps):.3f}" if gaps else "")
        agree(name, found.converged and found.ofv < expected["ofv"] + 0.1)


def processes():
    heading("Whole processes", "command", "time", "memory")

    def show(label, *arguments, cold):
        seconds, memory = process([KINFOLD, *arguments], cold=cold)
        row(label, f"{seconds:.2f} s", f"{memory:.0f} MB" if "fit" in arguments else "")

    show("`--help`", "--help", cold=False)
    with tempfile.TemporaryDirectory() as scratch:
        tables = {job: FITS[job] for job in ("fit-theo", "fit-pheno", "fit-mavoglurant")}
        for job, (model, make) in (
            tables | {"10,000 subjects": ("fit-theo", lambda: sparse_study(10_000))}
        ).items():
            make().to_csv(data := Path(scratch, "data.csv"), index=False)
            fit = ("fit", MODELS / f"{model}.kin", data, "--json")
            show(f"{job}, empty cache", *fit, cold=True)
            show(f"{job}, cached", *fit, cold=False)
            if job == "fit-mavoglurant":
                show(
                    f"{job}, empty cache, with the report",
                    *fit,
                    "--force",
                    "--out",
                    Path(scratch, "fit"),
                    cold=True,
                )


def scaling():
    heading("Subjects and threads", "job", "one thread", "two threads", "speed-up")
    jobs = {f"fit, {n:,} subjects": ("fit-theo", sparse_study(n)) for n in (1000, 10_000, 100_000)}
    for label, (model, table) in (jobs | {"fit-mm-whole": ("fit-mm", FITS["fit-mm-whole"][1]())}).items():
        one, two = (warm_fit(MODELS / f"{model}.kin", table, threads) for threads in (1, 2))
        row(label, duration(one[1]), duration(two[1]), f"{one[1] / two[1]:.2f}")
        agree(label, one[0].converged and one[0].ofv == two[0].ofv)
    doses, times = SIMULATIONS["sim-tmdd"](10_000)
    one, two = (
        fastest(
            lambda n=n: kinfold.simulate(MODELS / "sim-tmdd.kin", doses, typical=True, times=times, threads=n)
        )
        for n in (1, 2)
    )
    row("sim-tmdd, 10,000 subjects", duration(one[1]), duration(two[1]), f"{one[1] / two[1]:.2f}")
    agree("sim-tmdd on two threads", one[0].table.equals(two[0].table))


# Each with the jobs that it can be asked for.
SECTIONS = {
    processes: (),
    scaling: (),
    simulations: SIMULATIONS,
    references: CASES,
    fits: FITS,
    bayes.sampling: ["bayes-theo"],
    bayes.gradient: ["grad-pbpk"],
    whole_body.whole_body: (),
    individual.modes: ["map-1000"],
    individual.deshrinking: (),
    individual.attainment: (),
    dosing.speed: (),
    dosing.calibration: (),
    web.web: (),
    evaluation.predictive_check: ["vpc-theo"],
    evaluation.speed: (),
    evaluation.calibration: (),
    evaluation.real_data: (),
    saem.speed: (),
    saem.likelihoods: (),
    uncertainty.speed: (),
    uncertainty.coverage: (),
    covariates.mavoglurant: (),
    covariates.children: (),
    paediatric.speed: (),
    paediatric.forced: (),
    paediatric.searched: (),
    paediatric.informed: (),
    release.speed: (),
    release.errors: (),
    release.samplers: (),
    coverage.coverage: (),
    cluster.speed: (),
    processors.avx2: (),
}


def names_of(section):
    """As in `fits`, or `dosing.speed` and `dosing` for one in another module."""
    module = section.__module__.removeprefix("benchmarks.")
    return {section.__name__} if module == "__main__" else {module, f"{module}.{section.__name__}"}


def main(chosen):
    known = {name for section, jobs in SECTIONS.items() for name in (*names_of(section), *jobs)}
    if unknown := set(chosen) - known:
        sys.exit(f"No such section or job: {', '.join(sorted(unknown))}")
    for section, jobs in SECTIONS.items():
        whole = not chosen or names_of(section).intersection(chosen)
        picked = [job for job in jobs if whole or job in chosen]
        if len(jobs) > 1 and picked:
            section(picked)
        elif whole or picked:
            section()
    if disagreements:
        sys.exit(f"The answers disagree in: {', '.join(disagreements)}")


if __name__ == "__main__":
    main(sys.argv[1:])
