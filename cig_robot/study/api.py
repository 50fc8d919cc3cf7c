"""Run a study to its end, or report it as it stands."""

import contextlib
import functools
import logging
from collections.abc import Sequence
from pathlib import Path

from cig_robot.errors import InputError, Stopped, TrainingError, suggestion
from cig_robot.runs.files import sole_writer
from cig_robot.study.definition import Study, Trial, naming, read_study
from cig_robot.study.pool import Failure, Pool, usable_cores
from cig_robot.study.progress import study_progress
from cig_robot.study.records import RECORDS_NAME, read_records
from cig_robot.study.report import write_report
from cig_robot.study.shards import Shard
from cig_robot.study.trials import record_trial, try_environment
from cig_robot.training.signals import deferred_signals

log = logging.getLogger(__name__)


def run_study(
    definition: str | Path, out: Path | None = None, *, jobs: int = 0, shard: str = "1/1", quick: bool = False
) -> Path:
    """Train the runs that `out` has no record of, `jobs` at a time, and return the report's path.

    `definition` is a TOML file, or the name of one that comes with cig-robot. `out` is studies/NAME by
    default, and `jobs=0` uses every core. `shard="I/N"` trains one of N parts, which may run at once.
    `quick` runs the definition's rough version. A script must call this under `if __name__ == "__main__":`.
    """
    if jobs < 0:
        raise InputError(f"'jobs' must be at least 0, not {jobs}.")
    part = Shard.parse(shard)
    study = read_study(definition, quick=quick)
    out = _folder(study, out)
    trials = part.of(study.trials)
    failures: list[tuple[Trial, Failure]] = []
    with (
        deferred_signals() as signals,
        contextlib.closing(Pool(jobs or usable_cores(), lambda: bool(signals))) as pool,
    ):
        if _unfinished(trials, out):
            _check_by_trying(study, pool, signals)
            with sole_writer(out / "runs" / f".shard-{part.position + 1}-of-{part.parts}.lock"):
                failures = _train(study, trials, out, pool)

    report = write_report(study, out, failures)
    if signals:
        left = len(_unfinished(trials, out))
        message = f"Stopped with {left:,} runs to go. The same command goes on. The report so far: {report}"
        raise Stopped(message, signals[0])
    if failures:
        trial, failure = failures[0]
        raise TrainingError(
            f"{len(failures):,} of the runs failed, and the same command tries them again. See {report}\n"
            f"The first was {trial}: {failure.message}"
        )
    return report


def report_study(definition: str | Path, out: Path | None = None, *, quick: bool = False) -> Path:
    """Write the report from the runs recorded so far, and train nothing. The study may be running."""
    study = read_study(definition, quick=quick)
    out = _folder(study, out)
    if not (out / RECORDS_NAME).exists():
        raise InputError(f"{out} has no {RECORDS_NAME}: no run of this study has finished there.")
    return write_report(study, out, [])


def _folder(study: Study, out: Path | None) -> Path:
    folder = Path("studies", study.name) if out is None else Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Choose another --out.")
    return folder


def _unfinished(trials: Sequence[Trial], out: Path) -> list[Trial]:
    recorded = read_records(out / RECORDS_NAME)
    return [trial for trial in trials if trial.key not in recorded]


def _check_by_trying(study: Study, pool: Pool, signals: Sequence[int]) -> None:
    """Only an environment can say whether its keywords are right, and which figures it has."""
    distinct: dict[str, Trial] = {}
    for trial in study.trials:
        s = trial.settings
        place = s.env, s.mjcf, s.task, s.env_kwargs, s.noise, s.noise_kwargs, s.device
        distinct.setdefault(repr(place), trial)
    known: set[str] = set()
    with naming(str(study.path)):
        for trial, outcome in pool.run(try_environment, distinct.values()):
            if isinstance(outcome, Failure):
                raise InputError(f"'{trial.environment}' with '{trial.method}': {outcome.message}")
            known |= outcome
        if signals:
            raise Stopped("Stopped before any run began.", signals[0])
        for figure in (figure for grid in study.grids for figure in grid.part.figures):
            if figure not in known:
                remedy = suggestion(figure, sorted(known))
                raise InputError(f"None of these environments reports the figure '{figure}'. {remedy}")


def _train(study: Study, trials: Sequence[Trial], out: Path, pool: Pool) -> list[tuple[Trial, Failure]]:
    (out / "runs/.gitignore").write_text("*\n")
    waiting, failures = _unfinished(trials, out), []
    log.info("%s of %s runs to do, in %s.", f"{len(waiting):,}", f"{len(trials):,}", out / "runs")
    work = functools.partial(record_trial, out, study.definition.keep_checkpoints)
    with study_progress(len(trials) - len(waiting), len(trials)) as show:
        for trial, outcome in pool.run(work, waiting):
            if isinstance(outcome, Failure):
                failures.append((trial, outcome))
            show(trial, outcome)
    return failures
