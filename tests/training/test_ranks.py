"""Two processes under torchrun, on gloo and loopback."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import cig_robot
from cig_robot.bonuses import BONUSES
from cig_robot.settings import to_toml

pytestmark = pytest.mark.slow

SETTINGS = cig_robot.Settings(env="MazeWorld-v3", device="cpu", seed=100, num_envs=4, steps=256).changed(
    {"env_kwargs": {"max_episode_steps": 12}, "ppo": {"rollout_steps": 8}, "eval_every": 3}
)
# The parts of a state's names that mark what each rank has for itself.
OWN = {"_extra_state", "replay", "replay_learnt", "atlas", "sums", "episodes", "memory"}
OWN |= {"past", "latest", "neighbours"}


def torchrun(folder, *command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        [sys.executable, *launcher.split(), *command],
        cwd=folder,
        env=os.environ | loopback,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "tiny.toml").write_text(to_toml(SETTINGS))
    cig_robot.train(settings=SETTINGS, steps=64, out=folder / "grown", progress=False)
    torchrun(folder, Path(__file__).with_name("on_two_ranks.py"), folder)
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]


@pytest.fixture(scope="module")
def whole(folder):
    """The command's own run, which nothing stops."""
    assert torchrun(folder, "-m", "cig_robot", "train", "--config", "tiny.toml").count("The run is in") == 1
    (path,) = folder.glob("runs/*")
    return cig_robot.Run(path)


def rank_states(run):
    checkpoint = run.read_checkpoint()
    return [checkpoint["trainer"], *checkpoint["other_ranks"]]


def assert_in_step(states):
    shared = [
        {name: value for name, value in state.items() if OWN.isdisjoint(name.split("."))} for state in states
    ]
    torch.testing.assert_close(*shared, rtol=0, atol=0)


@pytest.mark.parametrize("name", BONUSES)
def test_a_bonus_stays_in_step_by_itself_and_counts_every_row(results, name):
    states = [result[name]["state"] for result in results]
    assert_in_step(states)
    seen = torch.cat([result[name]["seen"] for result in results]).double()
    assert states[0]["rows_seen"] == len(seen)
    torch.testing.assert_close(states[0]["normalise_obs.moments.mean"], seen.mean(0))
    torch.testing.assert_close(states[0]["normalise_obs.moments.variance"], seen.var(0, correction=0))


def test_gradients_are_averaged(results):
    assert [result["first_moment"].tolist() for result in results] == [pytest.approx([1, 1])] * 2


def test_ranks_share_a_layout_and_what_they_learn_but_not_their_episodes(whole):
    first, second = states = rank_states(whole)
    assert_in_step([state["modules"] for state in states])
    assert first["env"]["layout_seed"] == second["env"]["layout_seed"] == 100
    assert not first["env"]["generator"].equal(second["env"]["generator"])
    assert not first["modules"]["bonus.replay.rows"].equal(second["modules"]["bonus.replay.rows"])


def test_one_rank_reports_for_both(whole):
    states, summary = rank_states(whole), whole.summary
    assert [row["steps"] for row in whole.metrics] == [64, 128, 192, 256]
    assert len(list(whole.path.glob("events.*"))) == 1
    assert summary["processes"] == 2
    assert summary["episodes"] == sum(state["modules"]["episodes.ended.added"] for state in states) > 0
    visits = [state["env"]["tensors"]["visits"] for state in states]
    assert visits[0].equal(visits[1])
    # One for each step and each start. A world's first episode may be cut, and is then not counted.
    assert 256 + 8 + summary["episodes"] <= visits[0].sum() <= 256 + 16 + summary["episodes"]


def test_a_signal_to_one_rank_stops_both_and_they_resume_bit_for_bit(folder, results, whole, assert_same_run):
    assert [result["stopped_at"] for result in results] == [128, 128]
    resumed = cig_robot.Run(folder / "resumed")
    assert_same_run(resumed, whole)
    torch.testing.assert_close(*(rank_states(run)[1]["modules"] for run in (resumed, whole)), rtol=0, atol=0)


def test_a_run_goes_on_with_more_processes(folder):
    grown = cig_robot.Run(folder / "grown")
    assert [row["steps"] for row in grown.metrics] == [32, 64, 128, 192]
    states = rank_states(grown)
    assert_in_step([state["modules"] for state in states])
    assert states[0]["env"]["tensors"]["visits"].equal(states[1]["env"]["tensors"]["visits"])
    assert not states[0]["modules"]["ppo.random._extra_state"].equal(
        states[1]["modules"]["ppo.random._extra_state"]
    )


def test_a_run_goes_on_with_fewer_processes(whole, tmp_path, caplog):
    shrunk = cig_robot.train(resume=shutil.copytree(whole, tmp_path / "run"), steps=288, progress=False)
    assert "from 2 to 1" in caplog.text
    assert shrunk.metrics[:-1] == whole.metrics
    assert shrunk.summary["steps"] == 288
    assert shrunk.summary["cells"] >= whole.summary["cells"]
