"""Patients and their recommendations, in SQLite."""

import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from kinfold.errors import InputError
from kinfold.version import VERSION
from kinfold.web import limits
from kinfold.web.problems import Refusal
from kinfold.web.schema import Case, Revision

SCHEMA_VERSION = 1
_APPLICATION = int.from_bytes(b"kinf")
_SCHEMA = (
    """CREATE TABLE patients (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL, name_key TEXT NOT NULL UNIQUE,
        revision INTEGER NOT NULL, updated TEXT NOT NULL, inputs TEXT NOT NULL)""",
    """CREATE TABLE recommendations (
        id INTEGER PRIMARY KEY, patient INTEGER NOT NULL REFERENCES patients, revision INTEGER NOT NULL,
        created TEXT NOT NULL, version TEXT NOT NULL, model TEXT NOT NULL, headline TEXT NOT NULL,
        document TEXT NOT NULL)""",
    "CREATE INDEX by_patient ON recommendations (patient)",
    """CREATE TABLE attachments (
        recommendation INTEGER NOT NULL REFERENCES recommendations, name TEXT NOT NULL, content TEXT NOT NULL,
        PRIMARY KEY (recommendation, name))""",
    *(
        f"CREATE TRIGGER no_{verb.lower()}_of_{table} BEFORE {verb} ON {table} "
        f"BEGIN SELECT RAISE(ABORT, '{table} are append-only'); END"
        for table in ("recommendations", "attachments")
        for verb in ("UPDATE", "DELETE")
    ),
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)


class Store:
    """Each method is one transaction, which is on the disk when the method returns."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives its journal the permissions of this file.
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._database = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
            self._database.row_factory = sqlite3.Row
            self._prepare(path)
        except (OSError, sqlite3.Error, Refusal) as error:
            cause = getattr(error, "strerror", None) or error.__cause__ or error
            raise InputError(
                f"{path}: cannot be opened: {cause}. Name another file with --database."
            ) from None

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def patients(self, search: str) -> list[dict[str, Any]]:
        return self._rows(
            "SELECT id, name, updated, json_extract(inputs, '$.model') AS model FROM patients "
            "WHERE instr(name_key, ?) ORDER BY updated DESC, id DESC LIMIT ?",
            _key(search),
            limits.LISTED,
        )

    def patient(self, number: int) -> dict[str, Any]:
        found = self._one("patient", "SELECT id, revision, inputs FROM patients WHERE id = ?", number)
        earlier = self._rows(
            "SELECT id, created, model, headline FROM recommendations WHERE patient = ? ORDER BY id DESC",
            number,
        )
        return {"case": json.loads(found.pop("inputs")), "recommendations": earlier, **found}

    def save(self, case: Case, known: Revision | None) -> Revision:
        with self._transaction():
            return self._save(case, known)

    def add(
        self,
        case: Case,
        known: Revision | None,
        document: Mapping[str, Any],
        attachments: Callable[[Mapping[str, Any]], Mapping[str, str]],
    ) -> dict[str, Any]:
        """Save the patient, a recommendation and what `attachments` makes of its record: all or none."""
        text, created, headline = to_json(document).decode(), _now(), document["view"]["headline"]
        with self._transaction():
            patient = self._save(case, known)
            values = (patient.id, patient.revision, created, VERSION, case.model, headline, text)
            added = self._database.execute(
                "INSERT INTO recommendations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", values
            )
            record = {
                "id": added.lastrowid,
                "patient": patient,
                "created": created,
                "version": VERSION,
                **document,
            }
            self._attach(record["id"], attachments(record))
        return record

    def recommendation(self, number: int) -> dict[str, Any]:
        found = self._one("recommendation", "SELECT * FROM recommendations WHERE id = ?", number)
        patient = Revision(id=found["patient"], revision=found["revision"])
        heading = {key: found[key] for key in ("id", "created", "version")}
        return {**heading, "patient": patient, **json.loads(found["document"])}

    def attachment(self, number: int, name: str) -> str | None:
        found = self._rows(
            "SELECT content FROM attachments WHERE recommendation = ? AND name = ?", number, name
        )
        return found[0]["content"] if found else None

    def attach(self, number: int, contents: Mapping[str, str]) -> None:
        """The first of each name stays."""
        with self._transaction():
            self._attach(number, contents)

    def _attach(self, number: int, contents: Mapping[str, str]) -> None:
        rows = [(number, name, content) for name, content in contents.items()]
        self._database.executemany("INSERT OR IGNORE INTO attachments VALUES (?, ?, ?)", rows)

    def _prepare(self, path: Path) -> None:
        run = self._database.execute
        with self._transaction():
            application, version = (
                run(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
            )
            if not (application or run("SELECT 1 FROM sqlite_master").fetchone()):
                for statement in _SCHEMA:
                    run(statement)
            elif application != _APPLICATION:
                raise InputError(f"{path}: is another program's database. Name another file with --database.")
            elif version > SCHEMA_VERSION:
                raise InputError(
                    f"{path}: has schema version {version}, but kinfold {VERSION} reads up to "
                    f"{SCHEMA_VERSION}. Upgrade kinfold."
                )
        for setting in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            run(f"PRAGMA {setting}")

    def _save(self, case: Case, known: Revision | None) -> Revision:
        run, inputs = self._database.execute, case.model_dump_json()
        found = run(
            "SELECT id, revision, inputs FROM patients WHERE name_key = ?", (_key(case.name),)
        ).fetchone()
        if known is None:
            if found:
                raise Refusal(
                    "A patient of this name is already kept. Open that one, or add a record number.",
                    "name",
                    status=409,
                )
            values = (case.name, _key(case.name), _now(), inputs)
            (number,) = run(
                "INSERT INTO patients VALUES (NULL, ?, ?, 1, ?, ?) RETURNING id", values
            ).fetchone()
            return Revision(id=number, revision=1)
        # Otherwise one person's recommendations could come to stand under another's name.
        if not found or found["id"] != known.id:
            raise Refusal(
                "This is not the name of the open patient. Start a new patient.", "name", status=409
            )
        if found["revision"] != known.revision:
            raise Refusal(
                "Someone else has changed this patient since you opened it, so nothing was saved. "
                "Open the patient again, and repeat your changes.",
                status=409,
            )
        saved = Revision(id=known.id, revision=known.revision + (inputs != found["inputs"]))
        run(
            "UPDATE patients SET revision = ?, updated = ?, inputs = ? WHERE id = ?",
            (saved.revision, _now(), inputs, saved.id),
        )
        return saved

    def _rows(self, query: str, *values: object) -> list[dict[str, Any]]:
        with self._lock:
            return [dict(row) for row in self._database.execute(query, values)]

    def _one(self, what: str, query: str, number: int) -> dict[str, Any]:
        for row in self._rows(query, number):
            return row
        raise Refusal(f"There is no {what} {number}.", status=404)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._lock, self._database:
                # Taking the write lock first keeps a second server from coming between a check and its write.
                self._database.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.OperationalError as error:
            raise Refusal(f"Nothing was saved: {error}.", status=503) from error


def _key(name: str) -> str:
    return " ".join(name.casefold().split())


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
