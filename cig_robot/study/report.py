"""A study's report in Markdown, made from its data file alone."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from pathlib import Path

from cig_robot.runs.files import replacing
from cig_robot.study.charts import draw_curves, draw_finals
from cig_robot.study.definition import Study, Trial
from cig_robot.study.estimates import BySeed, MeanCurve, estimate, mean_over, paired_differences
from cig_robot.study.figures import is_share, title
from cig_robot.study.pool import Failure
from cig_robot.study.records import RECORDS_NAME, read_records
from cig_robot.study.results import Results
from cig_robot.study.shards import shared_files

_MISSING = "–"


def write_report(study: Study, out: Path, failures: Sequence[tuple[Trial, Failure]]) -> Path:
    path = out / "report.md"
    with shared_files(out):
        records = read_records(out / RECORDS_NAME)
        blocks = [*_opening(study, records.keys()), *_failures(failures)]
        for number, grid in enumerate(study.grids, 1):
            if study.definition.parts:
                blocks += filter(None, [f"# {_text(grid.part.title)}", _text(grid.part.description)])
            for figure in grid.part.figures:
                stem = (
                    "plots/" + (f"{number}-" if study.definition.parts else "") + re.sub(r"\W", "-", figure)
                )
                blocks += _section(Results(grid, records), figure, out, stem)
        with replacing(path) as file:
            file.write("\n\n".join(blocks).encode() + b"\n")
    return path


def _opening(study: Study, recorded: Set[str]) -> Iterator[str]:
    yield f"# {_text(study.definition.title or study.name)}"
    if study.definition.description:
        yield _text(study.definition.description)
    finished = sum(trial.key in recorded for trial in study.trials)
    partial = "" if finished == len(study.trials) else "**This study is not complete.** "
    seeds = ", ".join(dict.fromkeys(str(trial.settings.seed) for trial in study.trials))
    yield f"{partial}{finished:,} of {len(study.trials):,} runs have finished. Seeds: {seeds}."
    yield "A cell holds the mean over seeds, its 95% bootstrap interval, and the number of seeds."
    if stale := len(recorded) - finished:
        yield f"Records left out because no run of the study has their settings now: {stale:,}."


def _failures(failures: Sequence[tuple[Trial, Failure]]) -> Iterator[str]:
    if failures:
        yield "## Failed runs"
    for trial, failure in failures:
        yield f"**{_text(str(trial))}**: {_text(failure.message)}"
        if failure.details:
            yield "\n".join(f"    {line}" for line in failure.details.splitlines())


def _section(results: Results, figure: str, out: Path, stem: str) -> Iterator[str]:
    grid, reference = results.grid, results.grid.part.reference
    yield f"## {_text(title(figure))}"
    environments = results.environments_with(figure)
    if not environments:
        yield "No finished run reports this figure."
        return

    def final(environment: str, method: str) -> BySeed:
        return results.final(figure, environment, method)

    def above_reference(environment: str, method: str) -> BySeed:
        return paired_differences(final(environment, method), final(environment, reference))

    def above_control(environment: str, method: str) -> BySeed:
        return paired_differences(final(environment, method), final(grid.controls[environment], method))

    def table(
        methods: Sequence[str], columns: Mapping[str, str], values: Callable[[str, str], BySeed], sign: str
    ) -> str:
        """`columns` has each environment's heading."""
        rows = {method: [values(environment, method) for environment in columns] for method in methods}
        headings = list(columns.values())
        if grid.part.mean and len(columns) > 1:
            headings.append("Mean")
            rows = {method: [*row, mean_over(row)] for method, row in rows.items()}
        cells = {method: [_cell(figure, entry, sign) for entry in row] for method, row in rows.items()}
        return _table(headings, cells)

    plain = {environment: environment for environment in environments}
    yield table(grid.methods, plain, final, "")
    if reference and (others := [method for method in grid.methods if method != reference]):
        yield f"### Difference from {_text(reference)}, paired by seed"
        yield table(others, plain, above_reference, "+")
    if pairs := {name: f"{name} − {control}" for name, control in grid.controls.items() if name in plain}:
        yield "### Difference from the control environment, paired by seed"
        yield table(grid.methods, pairs, above_control, "+")

    curves = {
        environment: {
            method: curve for method in grid.methods if (curve := results.curve(figure, environment, method))
        }
        for environment in environments
    }
    if figure == "coverage" and len(grid.methods) > 1:
        yield "### Steps to reach the final coverage of the best other method"
        rows = {method: [_race(method, rivals) for rivals in curves.values()] for method in grid.methods}
        yield _table(environments, rows)

    draw_finals(results, figure, out / f"{stem}.png")
    yield f"![Final values]({stem}.png)"
    if any(curves.values()):
        draw_curves(curves, grid.methods, figure, out / f"{stem}-curves.png")
        yield f"![Learning curves]({stem}-curves.png)"


def _race(method: str, curves: Mapping[str, MeanCurve]) -> str:
    finals = {other: curve.mean[-1] for other, curve in curves.items() if other != method}
    if method not in curves or not finals:
        return _MISSING
    best = max(finals, key=finals.__getitem__)
    steps = curves[method].steps_to_reach(finals[best])
    if steps is None:
        return f"not reached ({_text(best)})"
    return f"{float(f'{steps:.3g}'):,.0f} ({steps / curves[best].steps[-1]:.0%} of the run; {_text(best)})"


def _cell(figure: str, values: BySeed, sign: str) -> str:
    found = estimate(values)
    if found is None:
        return _MISSING
    size = max(abs(found.low), abs(found.high))
    decimals = max(0, 2 - math.floor(math.log10(size))) if size else 1
    if is_share(figure):
        decimals = 2 if 0 < size < 1 else 1
    mean, low, high = (f"{value:{sign}z,.{decimals}f}" for value in (found.mean, found.low, found.high))
    return f"{mean} n=1" if found.seeds == 1 else f"{mean} [{low}, {high}] n={found.seeds}"


def _table(headings: Sequence[str], rows: Mapping[str, Sequence[str]]) -> str:
    lines = [["Method", *map(_text, headings)], ["---", *["---:"] * len(headings)]]
    lines += [[_text(method), *cells] for method, cells in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(words: str) -> str:
    """One line that Markdown shows as it is."""
    return re.sub(r"[\\`*_\[\]<>|$&#~]", r"\\\g<0>", " ".join(words.split()))
