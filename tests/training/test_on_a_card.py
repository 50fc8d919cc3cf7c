"""Each way in, on a GPU, real or simulated: no tensor is on the wrong device, and the host seldom waits."""

import contextlib
import math
import runpy
from pathlib import Path
from unittest import mock

import gymnasium as gym
import pytest
import torch
from stable_baselines3 import PPO, SAC
from torch.nn.utils import parameters_to_vector

import cig_robot
from cig_robot.bonuses import BONUSES
from cig_robot.integrations.gymnasium import BonusWrapper
from cig_robot.integrations.rsl_rl import add_bonus
from cig_robot.integrations.sb3 import BonusCallback
from cig_robot.models import graphs
from cig_robot.settings import batches
from cig_robot.settings.batches import card_worlds
from cig_robot.study.definition import Trial
from cig_robot.study.keys import fingerprint
from cig_robot.study.trials import finish_trial, run_of
from cig_robot.training.setup import open_env
from cig_robot.training.trainer import Trainer

EXAMPLES = Path(__file__).parents[2] / "examples"
PIXELS = runpy.run_path(str(EXAMPLES / "from_pixels.py"))["KeyAndDoor"]
LIGHT = ["MazeWorld-v3", "CausalChains-v1", "NoisyGridWorld", "ComboPuzzle", "OpenField-Sparse"]
SMALL = {"device": "cuda", "num_envs": 2, "workers": 0, "ppo": {"rollout_steps": 4}}
SMALL_CIG = {"places": 64, "replay_size": 64}
SCENE = """<mujoco><worldbody><body><joint name="j" damping="1"/><geom size=".1"/></body></worldbody>
<actuator><motor joint="j" ctrlrange="-1 1"/></actuator></mujoco>"""


@contextlib.contextmanager
def small_trainer(changes):
    settings = cig_robot.Settings().changed({**SMALL, "env": LIGHT[0], "cig": SMALL_CIG, **changes})
    with open_env(settings, None) as env:
        yield Trainer(settings, env)


def trained(changes):
    with small_trainer(changes) as trainer:
        return [trainer.iterate() for _ in range(6)], trainer.state_dict()["modules"]


def trained_without_graphs(changes):
    with mock.patch.object(graphs, "PLAIN_CALLS", math.inf):
        return trained(changes)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda there: there + torch.ones(2),
        lambda there: there.numpy(),
        lambda there: torch.ones(2)[there.long()],
        lambda there: torch.ones(2).add_(there.sum()),
        lambda there: there.uniform_(generator=torch.Generator()),
    ],
)
def test_the_stand_in_refuses_what_a_card_would(card, misuse):
    with pytest.raises(AssertionError):
        misuse(torch.ones(2, device="cuda").exp())


@pytest.mark.parametrize("read", [float, torch.nonzero, torch.Tensor.cpu, lambda there: there[there > 0]])
def test_the_stand_in_counts_reads(card, read):
    read(torch.ones(1).to("cuda"))
    assert card.waits.total() == 1


@pytest.mark.parametrize(
    "changes",
    [
        *({"env": env} for env in LIGHT),
        *({"bonus": bonus} for bonus in [*BONUSES, "epsilon-greedy"]),
        *({"noise": noise} for noise in ("television", "remote", "sensors")),
        {"cig": SMALL_CIG | {"trail": 0.1}},
    ],
    ids=str,
)
def test_an_update_waits_only_for_its_report(card, changes):
    with small_trainer(changes) as trainer:
        before = parameters_to_vector(trainer.ppo.parameters())
        card.waits.clear()
        trainer.iterate()
        assert trainer.rollout.obs.is_cuda
        assert card.waits == {"tally.py": 1}
        assert not parameters_to_vector(trainer.ppo.parameters()).equal(before)


@pytest.mark.parametrize(
    ("changes", "replayed_graphs"),
    [({}, 5), ({"env": LIGHT[-1]}, 5), *(({"bonus": bonus}, 4) for bonus in ("rnd", "icm", "vime"))],
    ids=str,
)
def test_graphs_replay_to_the_same_run(card, changes, replayed_graphs):
    plain = trained_without_graphs(changes)
    assert not card.graphs
    replayed = trained(changes)
    assert sum(graph.replays > 1 for graph in card.graphs) == replayed_graphs
    assert replayed[0] == plain[0]
    assert all(tensor.equal(plain[1][name]) for name, tensor in replayed[1].items())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("env", [LIGHT[0], LIGHT[-1]])
@pytest.mark.parametrize("bonus", [*BONUSES, "epsilon-greedy"])
def test_graphs_replay_on_a_real_card(env, bonus):
    changes = {"env": env, "bonus": bonus}
    assert trained(changes)[0][-1] == pytest.approx(
        trained_without_graphs(changes)[0][-1], rel=0.01, abs=1e-4
    )


@pytest.mark.parametrize(
    "source",
    [
        {"env": LIGHT[0], "env_kwargs": {"difficulty": "easy", "max_episode_steps": 3}, "eval_every": 1},
        {"env_kwargs": {"engine": "mujoco", "television": True, "hidden_masses": True}},
        {"mjcf": "scene.xml", "env_kwargs": {"engine": "mujoco"}},
        {"env": "FetchPush-v4", "select": ["achieved_goal"]},
        {"env": PIXELS},
    ],
    ids=["light", "robot", "scene", "outside", "pixels"],
)
def test_a_run_trains_resumes_and_starts_another(any_card, source, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    Path("scene.xml").write_text(SCENE)
    settings = {**SMALL, **source, "cig": SMALL_CIG, "progress": False}
    run = cig_robot.train(steps=16, **settings)
    summary = cig_robot.train(resume=run, steps=24, **settings).summary
    assert (summary["steps"], summary["device"], summary["kernel"]) == (24, "cuda", any_card)
    assert cig_robot.train(init_from=run, steps=8, **settings).summary["steps"] == 8
    assert "without evaluation" not in caplog.text
    assert cig_robot.CIG.load(run, "cuda").alpha.is_cuda
    space = run.interface.action_space
    assert cig_robot.load_policy(run, device="cuda")(run.interface.observation_space.sample()) in space


@pytest.mark.parametrize(("steps", "worlds"), [(10, 128), (10**6, 128), (5 * 10**6, 512), (10**9, 4096)])
def test_a_longer_run_takes_more_worlds(steps, worlds):
    assert card_worlds(steps, rollout_steps=32) == worlds


def test_a_run_keeps_the_worlds_that_its_steps_gave_it(any_card, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "LEAST_UPDATES", 1)
    small = {"env": LIGHT[0], "bonus": "none", "device": "cuda", "ppo": {"rollout_steps": 2}}
    settings = cig_robot.Settings().changed(small)
    run = cig_robot.train(settings=settings, steps=512, out=tmp_path / "run", progress=False)
    cig_robot.train(settings=settings, resume=run, steps=1024, device="cpu", progress=False)
    assert (run.settings.num_envs, [row["steps"] for row in run.metrics]) == (256, [512, 1024])

    settings = settings.changed({"steps": 512})
    trial = Trial("maze", "none", settings, fingerprint(settings))
    for _ in range(2):  # The second finds the first's folder.
        finish_trial(tmp_path, trial)
    assert run_of(tmp_path, trial).settings.num_envs == 128


def test_batches_of_ever_new_shapes_get_few_graphs(card):
    with small_trainer({}) as trainer:
        for rows in range(1, 2 * graphs.MAX_GRAPHS):
            for _ in range(graphs.PLAIN_CALLS + 1):
                assert len(trainer.ppo.act(trainer.rollout.obs[0, :1].expand(rows, -1))) == rows
    assert len(card.graphs) == graphs.MAX_GRAPHS


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_a_bonus_on_a_card_serves_a_learner_on_the_host(any_card, algorithm):
    small = {"n_steps": 16} if algorithm is PPO else {"learning_starts": 12}
    model = algorithm("MlpPolicy", "Pendulum-v1", batch_size=8, device="cpu", **small)
    bonus = cig_robot.CIG(model.observation_space, model.action_space, "cuda", **SMALL_CIG)
    model.learn(16, BonusCallback(bonus))
    assert bonus.rows_seen == 16


def test_the_wrapper_brings_rewards_back_to_the_host(any_card):
    envs = gym.make_vec("Pendulum-v1", 2)
    envs = BonusWrapper(envs, cig_robot.CIG(envs.single_observation_space, envs.single_action_space, "cuda"))
    envs.reset(seed=0)
    assert (envs.step(envs.action_space.sample())[-1]["bonus"] > 0).all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_rsl_rl_trains_and_restores_its_bonus_on_a_real_card(tmp_path):
    example = runpy.run_path(str(EXAMPLES / "rsl_rl_ppo.py"))

    def make():
        worlds = example["Worlds"](lambda: gym.make("Pendulum-v1", max_episode_steps=5), 4)
        runner = example["make_runner"](worlds, 8, str(tmp_path), "cuda")
        return runner, add_bonus(runner, **SMALL_CIG)

    (runner, bonus), (resumed, restored) = make(), make()
    runner.learn(6)
    resumed.load(str(tmp_path / "model_5.pt"))
    assert restored.ensemble.weights.is_cuda
    assert restored.ensemble.weights.equal(bonus.ensemble.weights)
    resumed.learn(6)
    assert restored.rows_seen == 2 * bonus.rows_seen == 2 * 6 * 8 * 4
