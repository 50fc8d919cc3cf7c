"""A study's data file: one line of JSON for each finished run."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cig_robot.errors import InputError
from cig_robot.study.definition import Trial
from cig_robot.study.figures import Curves, Metrics, outcomes, thin

RECORDS_NAME = "results.jsonl"
CURVE_POINTS = 20
_DIGITS = 4
_NOT_FIGURES = ("format", "seed")


@dataclass(frozen=True)
class Record:
    """The labels and the seed are for readers. Only `key` ties a record to a trial."""

    environment: str
    method: str
    seed: int
    key: str
    final: dict[str, float]
    steps: list[int]
    curves: dict[str, list[float | None]]

    @classmethod
    def of(cls, trial: Trial, summary: Mapping[str, Any], metrics: Metrics) -> "Record":
        final = {name: _rounded(value) for name, value in figures_in(summary).items()}
        steps, values = thin(metrics, outcomes(metrics), CURVE_POINTS)
        curves = {name: [value and _rounded(value) for value in curve] for name, curve in values.items()}
        return cls(trial.environment, trial.method, trial.settings.seed, trial.key, final, steps, curves)

    def curve(self, name: str) -> tuple[list[int], list[float]]:
        return Curves(self.steps, self.curves).points(name)


def figures_in(summary: Mapping[str, Any]) -> dict[str, float]:
    return {
        name: value
        for name, value in summary.items()
        if type(value) in (int, float) and name not in _NOT_FIGURES
    }


def read_records(path: Path) -> dict[str, Record]:
    """By key. A last line that was cut off as it was written is left out."""
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    records = {}
    for number, line in enumerate(lines, 1):
        if record := _parse(line):
            records[record.key] = record
        elif line.strip() and number < len(lines):
            raise InputError(f"Line {number} of {path} is not a run's record. Mend it or delete it.")
    return records


def append_record(path: Path, record: Record) -> None:
    line = json.dumps(asdict(record), separators=(",", ":"), ensure_ascii=False).encode() + b"\n"
    with path.open("ab") as file:
        if unended := path.read_bytes().rpartition(b"\n")[2]:
            if _parse(unended):
                line = b"\n" + line
            else:
                file.truncate(file.tell() - len(unended))
        file.write(line)
        file.flush()
        os.fsync(file.fileno())


def _parse(line: bytes) -> Record | None:
    try:
        return Record(**json.loads(line))
    except (ValueError, TypeError):
        return None


def _rounded(value: float) -> float:
    """A few significant digits. Counts stay exact."""
    return int(value) if value % 1 == 0 else float(f"{value:.{_DIGITS}g}")
