"""Save a small run for later releases to open. Run this, and commit the folder, whenever FORMAT rises."""

from pathlib import Path

import cig_robot
from cig_robot.saved.run import FORMAT


def save_small_run(out):
    run = cig_robot.train(
        "MazeWorld-v3",
        env_kwargs={"difficulty": "easy", "max_episode_steps": 6},
        steps=32,
        seed=100,
        device="cpu",
        num_envs=2,
        eval_every=1,
        eval_episodes=2,
        policy={"hidden": [4]},
        ppo={"rollout_steps": 8},
        cig={"hidden": [4], "replay_size": 32, "places": 64},
        out=out,
        progress=False,
    )
    # An events file's name holds the name of the machine.
    for path in (*run.path.glob("events.*"), *run.path.glob(".lock")):
        path.unlink()
    return run


if __name__ == "__main__":
    print(save_small_run(Path(__file__).parent / "formats" / str(FORMAT)).path)
