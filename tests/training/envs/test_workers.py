import os
import signal
import subprocess
import sys

import gymnasium as gym
import pytest
import torch

from cig_robot.errors import TrainingError
from cig_robot.training.envs import make_env

ACTION = torch.zeros(4, dtype=torch.int64)


def cart_poles(wrap=lambda env: env):
    env = make_env(lambda: wrap(gym.make("CartPole-v1")), 4, "cpu", {}, workers=2)
    env.reset(seed=0)
    return env, env.worlds.processes


def test_a_dead_worker_is_an_error_and_the_others_stop():
    env, processes = cart_poles()
    processes[0].kill()
    with pytest.raises(TrainingError, match="worker 0 died with exit code -9"):
        env.step(ACTION)
    assert not any(process.is_alive() for process in processes)
    env.close()


def test_an_error_in_a_worker_reaches_the_parent():
    env, processes = cart_poles(lambda env: gym.wrappers.TransformReward(env, lambda reward: reward / 0))
    with pytest.raises(TrainingError, match="ZeroDivisionError"):
        env.step(ACTION)
    assert not any(process.is_alive() for process in processes)


def test_workers_leave_stop_signals_to_the_parent():
    env, processes = cart_poles()
    os.kill(processes[0].pid, signal.SIGINT)
    os.kill(processes[1].pid, signal.SIGTERM)
    assert env.step(ACTION).valid.all()
    env.close()
    assert [process.exitcode for process in processes] == [0, 0]


@pytest.mark.parametrize(
    ("start_method", "ending", "status"),
    [
        ("fork", "os.kill(os.getpid(), 9)", -9),
        pytest.param("fork", "pass", 0, marks=pytest.mark.slow),
        pytest.param("spawn", "pass", 0, marks=pytest.mark.slow),
    ],
)
def test_workers_end_with_a_parent_that_never_closes_them(start_method, ending, status):
    script = f"""
import multiprocessing, os, gymnasium as gym
from cig_robot.training.envs import make_env
multiprocessing.set_start_method({start_method!r})
env = make_env(lambda: gym.make("CartPole-v1"), 2, "cpu", {{}}, workers=2)
print(len(env.reset(seed=0)), flush=True)
{ending}
"""
    # The workers inherit the output pipes, so this returns only when all of them have gone.
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (status, "2\n", "")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a script needs a guard")
def test_workers_do_not_run_the_script_again(tmp_path):
    (tmp_path / "script.py").write_text("""
import multiprocessing, gymnasium as gym
from cig_robot.training.envs import make_env
multiprocessing.Lock()  # As a progress bar would. It fixes the start method.
print("once", flush=True)
make_env(lambda: gym.make("CartPole-v1"), 2, "cpu", {}, workers=2).close()
""")
    result = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120
    )
    assert (result.stdout, result.stderr) == ("once\n", "")
