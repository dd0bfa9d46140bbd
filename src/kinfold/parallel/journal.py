"""Finished tasks on disk, as lines of checksum and JSON, so that an interrupted run does not repeat them."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kinfold.errors import AnalysisError


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._earlier: dict[str, dict[int, Any]] = {}
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            # A run that was killed may have left half a line. A damaged task is simply done again.
            if line == _signed(record := line.partition(b" ")[2]) and record:
                stage, position, outcome = json.loads(record)
                self._earlier.setdefault(stage, {})[position] = outcome

    def finished(self, stage: str) -> Mapping[int, Any]:
        """By the task's position: what earlier runs got done."""
        return self._earlier.get(stage, {})

    def record(self, stage: str, outcomes: Mapping[int, Any]) -> None:
        lines = [b"\n" + _signed(json.dumps([stage, *each]).encode()) for each in outcomes.items()]
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                file.writelines(lines)
        except OSError as error:
            raise AnalysisError(
                f"{self.path.parent} could not be written: {error.strerror}. What it held is unchanged. "
                "Once it can be written, the same command resumes the run."
            ) from None

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)


def _signed(record: bytes) -> bytes:
    return b"%08x %s" % (zlib.crc32(record), record)
