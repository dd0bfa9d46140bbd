"""The JSON API's documents. A case holds everything that the page's form does."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from kinfold.web import limits

Word = Annotated[str, StringConstraints(min_length=1, max_length=200)]
Entry = Annotated[Word, StringConstraints(pattern=r"^[^\x00-\x1f]*$")]
Name = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=limits.NAME_CHARACTERS, pattern=r"^[^\x00-\x1f\x7f]*$"
    ),
]
Clock = Annotated[
    str,
    Field(
        pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}(:[0-9]{2})?([-+][0-9]{2}:[0-9]{2})?$",
        description="The time on the wall in the case's zone. An offset is needed only in a repeated hour.",
        examples=["2026-03-02T08:00"],
    ),
]
Number = Annotated[float, Field(ge=-1e12, le=1e12)]
Positive = Annotated[float, Field(gt=0, le=1e12)]
Size = Annotated[float, Field(ge=0, le=1e12)]
Hours = Annotated[float, Field(ge=0, le=limits.INFUSION_HOURS, description="In hours; 0 is not infused.")]
Interval = Annotated[float, Field(ge=0.1, le=limits.INTERVAL_HOURS, description="In hours.")]
Identifier = Annotated[int, Field(ge=1, lt=2**53)]


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class Dose(Document):
    time: Clock
    amount: Positive
    infusion: Hours
    count: int = Field(default=1, ge=1, le=limits.DOSES, description="The number of doses, with the first.")
    interval: Interval | None = None


class Level(Document):
    time: Clock
    value: Size = Field(description="The measurement, or the limit that it was below.")
    below_limit: bool = False


class Change(Document):
    """A covariate's value from this time on."""

    time: Clock
    name: Word
    value: Number | Word


class Target(Document):
    measure: Literal["auc24", "trough", "peak"]
    lower: Size | None = None
    upper: Positive | None = None


class History(Document):
    covariates: dict[Word, Number | Word] = Field({}, max_length=100, description="At the first dose.")
    changes: list[Change] = Field([], max_length=limits.ROWS)
    doses: list[Dose] = Field([], max_length=limits.ROWS)
    levels: list[Level] = Field([], max_length=limits.ROWS)
    units: dict[Word, Word] = Field(max_length=100, description="Of DV and of each covariate that has one.")
    into: Word | None = Field(None, description="The state that all doses enter; by default the first.")


class Case(History):
    name: Name
    model: Word = Field(description="A name from /api/models. Amounts are in its unit.")
    zone: Word = Field(description="The ward's time zone.", examples=["Europe/Paris"])
    targets: list[Target] = Field([], max_length=3)
    amounts: list[Positive] = Field([], max_length=limits.REGIMENS)
    per_kg: bool = Field(False, description="Whether the candidate amounts are per kg.")
    intervals: list[Interval] = Field([], max_length=limits.REGIMENS)
    round: Positive | None = Field(None, description="The step that candidate amounts are rounded to.")
    infusion: Hours | None = Field(None, description="By default, as the last dose.")
    min_probability: float | None = Field(None, gt=0, le=1)
    max_change: float | None = Field(None, ge=1, le=1000)
    at: Clock | None = Field(None, description="When the advice is for; by default now.")
    extrapolate: bool = False


class Revision(Document):
    id: Identifier
    revision: Identifier


class Submission(Document):
    case: Case
    patient: Revision | None = Field(None, description="As it was last read. Without it, a new patient.")


class Reading(BaseModel):
    """How to read a table. Those that the command line has too are spelt as there."""

    model_config = ConfigDict(extra="forbid")

    format: Literal["text", "xlsx", "xls", "ods"] = "text"
    columns: list[Entry] = Field([], max_length=100)
    levels: list[Entry] = Field([], max_length=100)
    units: list[Entry] = Field([], max_length=100)
    model_units: bool = False


class Upload(Reading):
    model: Word
    zone: Word
    subject: Word | None = Field(None, description="The ID to take from a table of several patients.")
    start: Clock | None = Field(
        None, description="When the patient's first row was, if the table does not say."
    )


class Cohort(Reading):
    models: list[Word] = Field(min_length=1, max_length=100, description="Names from /api/models.")
    target: Entry | None = None
    within_range: bool = False
    by: list[Entry] = Field([], max_length=10)
    where: list[Entry] = Field([], max_length=10)
    set: list[Entry] = Field([], max_length=100)


class Evaluated(BaseModel):
    id: str = Field(description="Of its report.")
    result: dict[str, Any] = Field(description="The JSON document of `kinfold evaluate`.")
    model_warnings: list[str] = Field(description="About the models of --model.")


class Table(BaseModel):
    subject: str
    history: History
    notes: list[str]


class Listed(BaseModel):
    id: int
    name: str
    model: str
    updated: str


class Earlier(BaseModel):
    id: int
    created: str
    model: str
    headline: str


class Patient(BaseModel):
    id: int
    revision: int
    # Stored documents are passed on as they were written, whatever a later release asks of new ones.
    case: dict[str, Any]
    recommendations: list[Earlier]


class Recommendation(BaseModel):
    id: int
    patient: Revision
    created: str
    version: str
    case: dict[str, Any]
    model_text: str
    table: dict[str, list[Any]] = Field(description="The columns that `kinfold.dose` was given.")
    options: dict[str, Any] = Field(description="The keywords that it was given.")
    result: dict[str, Any] = Field(description="Its JSON document.")
    view: dict[str, Any] = Field(description="What the page shows beside the result.")


class Problem(BaseModel):
    message: str
    field: str | None
    choices: dict[str, str]


class Problems(BaseModel):
    problems: list[Problem]
