import contextlib
import os
import re
import signal
import subprocess
import sys
import time

import pytest

from cig_robot import Run, train
from cig_robot.errors import InputError, TrainingError
from cig_robot.study import run_study
from cig_robot.study.definition import read_study
from cig_robot.study.maps import read_map
from cig_robot.study.records import read_records
from cig_robot.study.trials import finish_trial, run_of

FAULTY = """
import os
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Faulty(CartPoleEnv):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.taken = fault, 0

    def step(self, action):
        self.taken += 1
        if self.taken == 10:
            os._exit(3) if self.fault == "crash" else 1 / 0
        return super().step(action)

gym.register("Faulty-v0", Faulty)
"""


def test_a_study_runs_once_and_its_data_file_is_all_that_it_needs(define, tmp_path):
    # The third method differs from the first only in a table that it does not use.
    path = define(bonuses=["none", "rnd", {"label": "twin", "bonus": "none", "rnd": {"features": 8}}])
    out, elsewhere = tmp_path / "an étude", tmp_path / "elsewhere"
    report = run_study(path, out, jobs=1).read_bytes()
    assert b"2 of 2 runs have finished" in report
    assert len((out / "results.jsonl").read_bytes().splitlines()) == 2
    for key, record in read_records(out / "results.jsonl").items():
        (run,) = map(Run, (out / "runs").glob(f"*_{key}"))
        assert record.final["coverage"] == pytest.approx(run.summary["coverage"], rel=1e-3)
        assert not run.checkpoint_path.exists()
        assert (read_map(run).visits > 0).sum() == run.summary["cells"]
    assert (out / "runs/.gitignore").read_text() == "*\n"

    elsewhere.mkdir()
    (out / "results.jsonl").rename(elsewhere / "results.jsonl")
    assert run_study(path, elsewhere).read_bytes() == report
    assert not (elsewhere / "runs").exists()


def test_the_papers_bound_is_reported_beside_the_gain(define, tmp_path):
    method = {"label": "bound", "bonus": "cig-paper", "cig_paper": {"novelty": "bound"}}
    path = define(bonuses=[method], figures=["information_gain", "expression_above_gain"])
    report = run_study(path, tmp_path, jobs=1).read_text(encoding="utf-8")
    (run,) = map(Run, tmp_path.glob("runs/Maze*"))
    gain, above = (run.metrics[-1][f"bonus/{name}"] for name in ("information_gain", "expression_above_gain"))
    cells = [float(cell) for cell in re.findall(r"\| bound \| (\S+) n=1", report)]
    assert cells == pytest.approx([gain, 100 * above], rel=0.01, abs=1e-6)


def test_a_half_done_run_goes_on_under_a_new_label_and_other_tables(define, tmp_path):
    before = read_study(define(bonuses=["none"])).trials[0]
    run = train(settings=before.settings, steps=128, out=run_of(tmp_path, before).path, progress=False)
    after = read_study(define({"rnd": {"features": 8}}, bonuses=[{"label": "x", "bonus": "none"}])).trials[0]
    with pytest.raises(InputError, match="no longer the study's"):
        finish_trial(tmp_path, after)

    run.write_settings(before.settings)
    # A mark on the first update, which a fresh start would lose.
    run.metrics_path.write_bytes(run.metrics_path.read_bytes().replace(b'"steps": 64', b'"steps": 63'))
    assert finish_trial(tmp_path, after).steps == [63, 128, 192, 256]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"environments": ["ComboPuzzle", {"label": "x", "env_kwargs": {"tv": 1}}]},
            "'x' with 'none': .*'tv'",
        ),
        ({"figures": ["noise_tmie"]}, "Did you mean 'noise_time'"),
    ],
)
def test_what_only_an_environment_knows_is_checked_first(define, tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        run_study(define({"env": "MazeWorld-v3"}, **keys), tmp_path / "out", jobs=1)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_runs_that_fail_or_crash_do_not_stop_the_rest(define, tmp_path, monkeypatch):
    (tmp_path / "faulty.py").write_text(FAULTY)
    monkeypatch.syspath_prepend(tmp_path)
    faulty = [{"label": x, "env": "faulty:Faulty-v0", "env_kwargs": {"fault": x}} for x in ("crash", "raise")]
    with pytest.raises(TrainingError, match="2 of the runs failed"):
        run_study(define(environments=[*faulty, "MazeWorld-v3"], bonuses=["none"]), tmp_path / "out", jobs=1)
    report = (tmp_path / "out/report.md").read_text(encoding="utf-8")
    assert "1 of 3 runs have finished" in report
    assert "**crash, none, seed 100**: Its process died with exit code 3" in report
    assert "**raise, none, seed 100**: ZeroDivisionError" in report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "send", "status"),
    [
        (signal.SIGINT, os.killpg, 130),
        (signal.SIGTERM, os.kill, 143),
        (signal.SIGKILL, os.kill, -9),
    ],
)
def test_a_signal_saves_the_run_and_leaves_no_orphan(define, tmp_path, number, send, status):
    path, out = define({"steps": 10**9}), tmp_path / "out"
    command = [sys.executable, "-m", "cig_robot", "study", path, "--out", out, "--jobs", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as study:
        try:
            while not any(log.stat().st_size for log in out.glob("runs/*/metrics.jsonl")):
                assert study.poll() is None, study.stderr.read()
                time.sleep(0.05)
            send(study.pid, number)
            # Workers share the pipe, so it ends only when they all have.
            _, errors = study.communicate(timeout=50)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(study.pid, signal.SIGKILL)
    assert study.returncode == status
    assert "Traceback" not in errors and "failed" not in errors
    (run,) = map(Run, out.glob("runs/*seed*"))
    assert run.read_checkpoint()["trainer"]["steps"] == run.metrics[-1]["steps"]
    assert (out / "report.md").exists() == (number != signal.SIGKILL)
