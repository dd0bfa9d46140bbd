"""Runs `kinfold evaluate` on an uploaded cohort, in a process that cannot hold up dosing and can be ended."""

import asyncio
import json
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kinfold.api.folders import REPORT, RESULT
from kinfold.web import limits
from kinfold.web.offers import Offer
from kinfold.web.problems import Refusal
from kinfold.web.schema import Cohort, Evaluated
from kinfold.web.uploads import SUFFIXES

_OUT, _PREFIX = "out", "kinfold: "
_NICENESS = 10
# Long enough for one that was just cancelled to end.
_SECONDS_TO_WAIT = 1


class Evaluator:
    def __init__(self, offers: Mapping[str, Offer], seed: int, threads: int | None) -> None:
        self._offers = offers
        self._settings = [f"--out={_OUT}", f"--seed={seed}", *[f"--threads={threads}"] * bool(threads)]
        # By a random key, so that an old link never opens another cohort's.
        self._reports: dict[str, str] = {}
        self._turn = asyncio.Lock()

    async def evaluate(self, content: bytes, cohort: Cohort) -> Evaluated:
        """Cancelling this ends the process and deletes its files."""
        for name in sorted(set(cohort.models) - self._offers.keys()):
            raise Refusal(f"No model {name} is offered. Add one with kinfold serve --model.", "models")
        try:
            await asyncio.wait_for(self._turn.acquire(), _SECONDS_TO_WAIT)
        except TimeoutError:
            raise Refusal("Another evaluation is running. Try again when it ends.", status=409) from None
        try:
            with tempfile.TemporaryDirectory(prefix="kinfold-cohort-") as folder:
                arguments = [*self._files(Path(folder), content, cohort), *_options(cohort), *self._settings]
                await _run(folder, arguments)
                result, report = (Path(folder, _OUT, name).read_text("utf-8") for name in (RESULT, REPORT))
        finally:
            self._turn.release()
        key = secrets.token_hex(8)
        self._reports = dict([*self._reports.items(), (key, report)][-limits.REPORTS :])
        return Evaluated(id=key, result=json.loads(result), model_warnings=list(self._warnings(cohort)))

    def report(self, key: str) -> str:
        if key not in self._reports:
            raise Refusal("This report is no longer held. Evaluate the cohort again.", status=404)
        return self._reports[key]

    async def idle(self) -> None:
        async with self._turn:
            pass

    def _files(self, folder: Path, content: bytes, cohort: Cohort) -> Iterator[str]:
        table = f"cohort{SUFFIXES[cohort.format]}"
        (folder / table).write_bytes(content)
        yield table
        for count, name in enumerate(dict.fromkeys(cohort.models), 1):
            if self._offers[name].description["published"]:
                yield name
            else:
                (folder / f"{count}.kin").write_text(self._offers[name].text, "utf-8")
                yield f"{count}.kin"

    def _warnings(self, cohort: Cohort) -> Iterator[str]:
        for name in dict.fromkeys(cohort.models):
            entry = self._offers[name].description
            yield from entry["warnings"]
            units = entry["units"] | {each["name"]: each["unit"] for each in entry["covariates"]}
            stated = ", ".join(f"{column} in {unit}" for column, unit in units.items() if unit)
            if stated and not (entry["published"] or cohort.model_units):
                yield f"Where a column has no unit, {name} takes it to be its own: {stated}."


def _options(cohort: Cohort) -> Iterator[str]:
    """Joined by =, no value can be taken for an option."""
    repeated = {
        "column": cohort.columns,
        "level": cohort.levels,
        "unit": cohort.units,
        "set": cohort.set,
        "by": cohort.by,
        "where": cohort.where,
        "target": [cohort.target] if cohort.target else [],
    }
    yield from (f"--{name}={value}" for name, values in repeated.items() for value in values)
    yield from ["--within-range"] * cohort.within_range + ["--model-units"] * cohort.model_units


async def _run(folder: str, arguments: list[str]) -> None:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-X", "utf8", "-m", "kinfold", "evaluate", *arguments),
        cwd=folder,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        if sys.platform != "win32":
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
        _, errors = await asyncio.wait_for(process.communicate(), limits.EVALUATION_SECONDS)
    except TimeoutError:
        raise Refusal(
            f"The evaluation was stopped after {limits.EVALUATION_SECONDS / 60:g} minutes. Tick fewer "
            "models, or use kinfold evaluate, which has no such limit."
        ) from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode:
        text = errors.decode(errors="replace")
        if message := text.partition(_PREFIX)[2].strip():
            raise Refusal(message)
        raise RuntimeError(f"kinfold evaluate ended with {process.returncode}: {text[-500:]}")
