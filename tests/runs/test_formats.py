"""Run folders of every released format, kept under formats/, still open."""

import runpy
import shutil
from pathlib import Path

import pytest

import cig_robot

HERE = Path(__file__).parent


@pytest.mark.parametrize("version", ["present", *sorted(path.name for path in HERE.glob("formats/*"))])
def test_a_saved_run_acts_scores_and_goes_on(version, tmp_path):
    run = cig_robot.Run(tmp_path / "run")
    if version == "present":
        runpy.run_path(str(HERE / "save_small_run.py"))["save_small_run"](run)
    else:
        shutil.copytree(HERE / "formats" / version, run)
    assert sum(path.stat().st_size for path in run.path.iterdir()) < 320_000

    policy = cig_robot.load_policy(run, best=True)
    obs = policy.interface.observation_space.sample()[None]
    assert policy(obs)[0] in policy.interface.action_space
    assert cig_robot.CIG.load(run).score(obs, policy(obs), obs).item() > 0
    assert cig_robot.evaluate(run, episodes=1)["episode_length"] == 6

    logged = run.metrics
    assert (
        cig_robot.train(init_from=run, steps=16, out=tmp_path / "next", progress=False).summary["steps"] == 16
    )
    cig_robot.train(resume=run, steps=48, progress=False)
    assert run.metrics[:-1] == logged
    assert run.summary["steps"] == 48
