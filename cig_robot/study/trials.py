"""What a study's workers do: try an environment, and train one trial in its folder."""

import re
import shutil
from pathlib import Path

import filelock

from cig_robot.errors import InputError
from cig_robot.models import bound
from cig_robot.runs import episodes
from cig_robot.runs.folder import Run
from cig_robot.settings import MACHINE_SETTINGS
from cig_robot.settings.batches import BATCHED_WORLDS
from cig_robot.study.definition import Trial
from cig_robot.study.keys import fingerprint
from cig_robot.study.maps import keep_visits
from cig_robot.study.records import RECORDS_NAME, Record, append_record, figures_in, read_records
from cig_robot.study.shards import shared_files
from cig_robot.training.api import train
from cig_robot.training.setup import open_env, worlds_follow_steps
from cig_robot.training.summary import summarise
from cig_robot.training.trainer import Trainer

_LABEL_LENGTH = 30


def try_environment(trial: Trial) -> set[str]:
    """Take a few steps in a trial's environment, and return the figures that its runs can report."""
    small = {"bonus": "none", "num_envs": 2, "workers": 0, "ppo": {"rollout_steps": 2, "epochs": 1}}
    settings = trial.settings.changed(small)
    with open_env(settings, None) as env:
        trainer = Trainer(settings, env)
        trainer.iterate()
        return {*figures_in(summarise(trainer, 0.0)), *episodes.FIGURES, *bound.FIGURES}


def run_of(runs: Path, trial: Trial) -> Run:
    """The key alone finds a folder, so that a half-done run outlasts a change of label."""
    labels = [
        re.sub(r"[\W_]+", "-", label)[:_LABEL_LENGTH].strip("-")
        for label in (trial.environment, trial.method)
    ]
    name = "_".join([*labels, f"seed{trial.settings.seed}", trial.key])
    return Run(next(runs.glob(f"*_{trial.key}"), runs / name))


def record_trial(out: Path, keep_checkpoint: bool, trial: Trial) -> Record:
    """Train the trial and add it to the study's data file, unless another process has meanwhile."""
    runs, records = out / "runs", out / RECORDS_NAME
    # The other may be of another split into shards, or of a study that was killed a moment ago.
    with filelock.FileLock(runs / f".{trial.key}.lock"):
        if record := read_records(records).get(trial.key):
            return record
        record = finish_trial(runs, trial)
        with shared_files(out):
            append_record(records, record)
        if not keep_checkpoint:
            run_of(runs, trial).checkpoint_path.unlink()
        return record


def finish_trial(runs: Path, trial: Trial) -> Record:
    run, settings = run_of(runs, trial), trial.settings
    if worlds_follow_steps(settings):  # A record must mean the same on any device.
        settings = settings.changed({"num_envs": BATCHED_WORLDS})
    if run.config_path.exists() and not run.lost_checkpoint:
        if fingerprint(run.settings) not in (trial.key, fingerprint(settings)):
            raise InputError(f"The settings in {run.path} are no longer the study's. Delete that folder.")
        # Its own settings stand, since the tables of other bonuses may have changed since.
        machine = {name: getattr(trial.settings, name) for name in MACHINE_SETTINGS}
        train(resume=run.path, progress=False, **machine)
    else:
        if run.path.exists():  # It was killed while it wrote its settings, or its record was deleted.
            shutil.rmtree(run.path)
        train(settings=settings, out=run.path, progress=False)
    keep_visits(run)
    return Record.of(trial, run.summary, run.metrics)
