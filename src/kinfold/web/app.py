"""The routes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Annotated, Any

from fastapi import Body, FastAPI, Path, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from starlette.exceptions import HTTPException

from kinfold.errors import KinfoldError
from kinfold.version import VERSION
from kinfold.web import limits
from kinfold.web.advising import Adviser
from kinfold.web.clock import known_zones, zone_of
from kinfold.web.evaluating import Evaluator
from kinfold.web.gate import COHORT_PATH, UPLOAD_PATH, UPLOAD_TYPE, Gate, refused
from kinfold.web.problems import Refusal
from kinfold.web.schema import (
    Cohort,
    Evaluated,
    Listed,
    Patient,
    Problems,
    Recommendation,
    Revision,
    Submission,
    Table,
    Upload,
)
from kinfold.web.uploads import read_upload

Number = Annotated[int, Path(ge=1, lt=2**53)]
_MEDIA = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# The report has its style and plot inside it. The page prints it from a frame, and it may run no script.
_REPORT_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'"
)
_MOST_PROBLEMS = 20


def application(adviser: Adviser) -> FastAPI:
    store, evaluator = adviser.store, Evaluator(adviser.offers, adviser.seed, adviser.threads)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        # An evaluation that the shutdown cancelled has yet to delete its cohort.
        await evaluator.idle()
        # SIGTERM ends the process right after this, and would leave the newest records in a side file.
        store.close()

    app = FastAPI(
        lifespan=lifespan,
        title="kinfold",
        version=VERSION,
        description="Dosing advice from doses and levels. kinfold is not a certified medical device.",
        openapi_url="/api/openapi.json",
        # Both would load scripts from outside.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Problems}},
    )
    app.add_middleware(Gate)
    for kind in (KinfoldError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    for file in files("kinfold.web").joinpath("static").iterdir():
        if media := _MEDIA.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/static/{file.name}"
            app.add_route(path, _constant(file.read_bytes(), media), include_in_schema=False)

    @app.get("/api/models")
    def models() -> list[dict[str, Any]]:
        """The entries of `kinfold library --json`, and those of --model, with what the form needs."""
        return [offer.description for offer in adviser.offers.values()]

    @app.get("/api/zones")
    def zones() -> list[str]:
        return sorted(known_zones())

    @app.get("/api/patients", response_model=list[Listed])
    def patients(search: Annotated[str, Query(max_length=limits.NAME_CHARACTERS)] = "") -> Any:
        """The most recently saved of those whose names contain `search`."""
        return store.patients(search)

    @app.post("/api/patients")
    def save_patient(submission: Submission) -> Revision:
        """Keep the inputs, without advice."""
        adviser.offer(submission.case.model)
        zone_of(submission.case.zone)
        return store.save(submission.case, submission.patient)

    @app.get("/api/patients/{number}", response_model=Patient)
    def patient(number: Number) -> Any:
        return store.patient(number)

    @app.post("/api/recommendations", status_code=201, response_model=Recommendation)
    def recommend(submission: Submission, drawn: bool = False) -> Any:
        """Run `kinfold dose`, and keep the patient and the outcome, also where nothing is recommended.

        With `drawn`, its curve and its report are kept too before the answer is sent.
        """
        return adviser.advise(submission.case, submission.patient, drawn)

    @app.get("/api/recommendations/{number}", response_model=Recommendation)
    def recommendation(number: Number) -> Any:
        return store.recommendation(number)

    @app.get("/api/recommendations/{number}/course")
    def course(number: Number, regimen: Annotated[int | None, Query(ge=0, lt=limits.REGIMENS)] = None) -> Any:
        """The curves under the advice, or under the regimen at this position in `regimens`."""
        return Response(adviser.course(number, regimen), media_type="application/json")

    @app.get("/api/recommendations/{number}/report", response_class=HTMLResponse)
    def report(number: Number) -> Any:
        return HTMLResponse(adviser.report(number), headers={"content-security-policy": _REPORT_POLICY})

    @app.post(UPLOAD_PATH)
    def read_table(
        upload: Annotated[Upload, Query()], content: Annotated[bytes, Body(media_type=UPLOAD_TYPE)] = b""
    ) -> Table:
        """One patient of an event table, as the fields of a case. Nothing is kept."""
        return read_upload(content, upload, adviser.offer(upload.model))

    @app.post(COHORT_PATH)
    async def evaluate(
        request: Request,
        cohort: Annotated[Cohort, Query()],
        content: Annotated[bytes, Body(media_type=UPLOAD_TYPE)] = b"",
    ) -> Evaluated:
        """Run `kinfold evaluate` on a table, which is not kept. Closing the connection stops it."""
        work = asyncio.ensure_future(evaluator.evaluate(content, cohort))
        # The body has been read, so all that can still come is the client's leaving.
        left = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait((work, left), return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise Refusal("The request was cut short.", status=400)
            return work.result()
        finally:
            work.cancel()
            left.cancel()

    @app.get(COHORT_PATH + "/{key}/report", response_class=HTMLResponse)
    def evaluation_report(key: str) -> Any:
        return HTMLResponse(evaluator.report(key), headers={"content-security-policy": _REPORT_POLICY})

    return app


def _constant(content: bytes, media: str) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(_: Request) -> Response:
        return Response(content, media_type=media)

    return endpoint


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return refused(422, *map(_invalid, error.errors()[:_MOST_PROBLEMS]))
    if isinstance(error, HTTPException):
        error = Refusal(f"{error.detail}.", status=error.status_code)
    refusal = error if isinstance(error, Refusal) else Refusal(str(error))
    return refused(refusal.status, refusal.problem)


def _invalid(error: dict[str, Any]) -> object:
    path = [str(part) for part in error["loc"][1:]] if error["type"] != "json_invalid" else []
    field = ".".join(path).removeprefix("case.").encode(errors="replace").decode()
    if field.endswith("infusion") and error["type"] == "less_than_equal":
        return Refusal(
            f"The infusion is in hours, not minutes, and {limits.INFUSION_HOURS} at most.", field
        ).problem
    return Refusal(f"{error['msg'].replace('Input should', 'This must')}.", field or None).problem
