"""Run a study to its end, or report it as it stands."""

import contextlib
import functools
import logging
from collections.abc import Sequence
from pathlib import Path

from cig_robot.errors import InputError, Stopped, TrainingError, suggestion
from cig_robot.runs.folder import Run
from cig_robot.study.definition import Study, Trial, naming, read_study
from cig_robot.study.pool import Failure, Pool, usable_cores
from cig_robot.study.progress import study_progress
from cig_robot.study.records import RECORDS_NAME, append_record, read_records
from cig_robot.study.report import write_report
from cig_robot.study.trials import finish_trial, run_of, try_environment
from cig_robot.training.loop import deferred_signals

log = logging.getLogger(__name__)


def run_study(definition: str | Path, out: Path | None = None, *, jobs: int = 0) -> Path:
    """Train the runs that `out` has no record of, `jobs` at a time, and return the report's path.

    `definition` is a TOML file, or the name of one that comes with cig-robot. `out` is studies/NAME by
    default, and `jobs=0` uses every core. A script must call this under `if __name__ == "__main__":`.
    """
    if jobs < 0:
        raise InputError(f"'jobs' must be at least 0, not {jobs}.")
    study = read_study(definition)
    out = _folder(study, out)
    failures: list[tuple[Trial, Failure]] = []
    with (
        deferred_signals() as signals,
        contextlib.closing(Pool(jobs or usable_cores(), lambda: bool(signals))) as pool,
    ):
        if _unfinished(study, out):
            _check_by_trying(study, pool, signals)
            # Only one study at a time may write to a folder.
            with Run(out / "runs").locked():
                failures = _train(study, out, pool)

    report = write_report(study, out, failures)
    if signals:
        left = len(_unfinished(study, out))
        message = f"Stopped with {left:,} runs to go. The same command goes on. The report so far: {report}"
        raise Stopped(message, signals[0])
    if failures:
        trial, failure = failures[0]
        raise TrainingError(
            f"{len(failures):,} of the runs failed, and the same command tries them again. See {report}\n"
            f"The first was {trial}: {failure.message}"
        )
    return report


def report_study(definition: str | Path, out: Path | None = None) -> Path:
    """Write the report from the runs recorded so far, and train nothing. The study may be running."""
    study = read_study(definition)
    out = _folder(study, out)
    if not (out / RECORDS_NAME).exists():
        raise InputError(f"{out} has no {RECORDS_NAME}: no run of this study has finished there.")
    return write_report(study, out, [])


def _folder(study: Study, out: Path | None) -> Path:
    folder = Path("studies", study.name) if out is None else Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Choose another --out.")
    return folder


def _unfinished(study: Study, out: Path) -> list[Trial]:
    recorded = read_records(out / RECORDS_NAME)
    distinct: dict[str, Trial] = {}
    for trial in study.trials:
        distinct.setdefault(trial.key, trial)
    return [trial for key, trial in distinct.items() if key not in recorded]


def _check_by_trying(study: Study, pool: Pool, signals: Sequence[int]) -> None:
    """Only an environment can say whether its keywords are right, and which figures it has."""
    distinct: dict[str, Trial] = {}
    for trial in study.trials:
        s = trial.settings
        distinct.setdefault(repr((s.env, s.env_kwargs, s.noise, s.noise_kwargs, s.device)), trial)
    known: set[str] = set()
    with naming(str(study.path)):
        for trial, outcome in pool.run(try_environment, distinct.values()):
            if isinstance(outcome, Failure):
                raise InputError(f"'{trial.environment}' with '{trial.method}': {outcome.message}")
            known |= outcome
        if signals:
            raise Stopped("Stopped before any run began.", signals[0])
        for figure in study.definition.figures:
            if figure not in known:
                remedy = suggestion(figure, sorted(known))
                raise InputError(f"None of these environments reports the figure '{figure}'. {remedy}")


def _train(study: Study, out: Path, pool: Pool) -> list[tuple[Trial, Failure]]:
    runs = out / "runs"
    (runs / ".gitignore").write_text("*\n")
    trials, failures = _unfinished(study, out), []
    total = len({trial.key for trial in study.trials})
    log.info("%s of %s runs to do, in %s.", f"{len(trials):,}", f"{total:,}", runs)
    with study_progress(total - len(trials), total) as show:
        for trial, outcome in pool.run(functools.partial(finish_trial, runs), trials):
            if isinstance(outcome, Failure):
                failures.append((trial, outcome))
            else:
                append_record(out / RECORDS_NAME, outcome)
                if not study.definition.keep_checkpoints:
                    run_of(runs, trial).checkpoint_path.unlink()
            show(trial, outcome)
    return failures
