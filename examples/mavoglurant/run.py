"""The workflow of Wendling and others 2016, on the 120 volunteers: lump, check, fit, scale to children.

Usage: python examples/mavoglurant/run.py [FOLDER] [--whole-body]
"""

import sys
import time
from pathlib import Path

import numpy as np

import kinfold
from kinfold.catalog import data_path

HERE = Path(__file__).parent
STUDY, FIRST_DOSES = data_path("mavoglurant"), "OCC == 1"
# A 10-minute infusion of 50 mg, followed for two days.
SCENARIO = {"data": HERE / "dose.csv", "times": "0.1..48:0.1"}
CLEARANCE_VARIES, BRAIN_ORDER = HERE / "clearance_varies.kin", HERE / "brain_order.kin"
VARIABILITY = {
    1: [CLEARANCE_VARIES, HERE / "statistical_model_1.kin", BRAIN_ORDER],
    2: [HERE / "statistical_model_2.kin", BRAIN_ORDER],
}


def search(**options):
    """The best seven lumps that keep the anatomy."""
    together = ["lung,artery,vein", "spleen,pancreas,stomach,gut"]
    constraints = {"states": 7, "alone": "brain,liver", "only_together": together}
    return kinfold.lump("mavoglurant_pbpk", **SCENARIO, **constraints, inverse="moore-penrose", **options)


def named(groups):
    """Lumps under the paper's names."""
    names = {"vein": "central", "heart": "lum", "spleen": "spl"}
    return [
        f"{name}={','.join(group)}" for group in groups for organ, name in names.items() if organ in group
    ]


def as_in_the_paper(groups, **options):
    paper = {"inverse": "moore-penrose", "lumped_rates": "allometry"}
    return kinfold.lump("mavoglurant_pbpk", **SCENARIO, merge=named(groups), **paper, **options)


def sample(model, add, **options):
    return kinfold.fit(
        model, STUDY, where=FIRST_DOSES, method="bayes", add=add, dose_normalised=True, **options
    )


def comparison(reduced, fits):
    """Each parameter's prior beside its posteriors. CVs are those of log-normals."""

    def cv(sd):
        return f"{np.sqrt(np.expm1(sd**2)):.0%}"

    second = fits[2].diagnostics.posterior
    lines = [
        "| parameter | prior | model 1 | model 2 | change | its CV | variability | its CV |",
        "|---|" + "--:|" * 7,
    ]
    for parameter in reduced.parameters:
        if not parameter.fixed:
            name, effect = parameter.name, f"eta_{parameter.name}"
            medians = [fit.parameters[name].value for fit in fits.values()]
            cells = [name, "", *(f"{median:.4g}" for median in medians), "", "", "", ""]
            if effect in second:
                cells[1] = f"{parameter.value:.4g} ({parameter.prior.arguments['cv']:.0%})"
                variances = second[effect] ** 2
                cells[4:] = (
                    f"{medians[1] / parameter.value - 1:+.0%}",
                    cv(np.log(second[name]).std()),
                    cv(fits[2].random[effect].sd),
                    f"{variances.std() / variances.mean():.0%}",
                )
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main(folder, whole_body):
    def step(name, command, *arguments, **options):
        start = time.perf_counter()
        result = command(*arguments, **options, out=folder / name, force=True)
        print(f"\n===== {name}: {time.perf_counter() - start:.1f} s\n\n{result!r}", flush=True)
        return result

    groups = step("1-search", search).groups
    reduced = step("2-reduced", as_in_the_paper, groups).model
    step("3-sensitivity", kinfold.sensitivity, reduced, STUDY, where=FIRST_DOSES, add=VARIABILITY[2])
    # With this many draws the largest of some 850 subjects' R-hats is under 1.01 too.
    fits = {k: step(f"4-model-{k}", sample, reduced, add, draws=1250 * k) for k, add in VARIABILITY.items()}
    print(f"\n{comparison(reduced, fits)}")

    # Children need the physiology by age, and a fit does not carry over from one physiology to another.
    by_age = step("5-reduced-by-age", kinfold.lump, "mavoglurant_pbpk_age", **SCENARIO, merge=named(groups))
    adults = step("6-adults", sample, by_age.model, [CLEARANCE_VARIES, BRAIN_ORDER])
    children = {"ages": "3..11", "match": "auc24", "add": HERE / "oral.kin"}
    step("7-children", kinfold.scale, adults, HERE / "oral_dose.csv", **children)
    if whole_body:
        step("8-whole-body", sample, "mavoglurant_pbpk", [CLEARANCE_VARIES, HERE / "organ_order.kin"])


if __name__ == "__main__":
    folders = [argument for argument in sys.argv[1:] if argument != "--whole-body"]
    main(Path(folders[0] if folders else "mavoglurant-results"), "--whole-body" in sys.argv)
