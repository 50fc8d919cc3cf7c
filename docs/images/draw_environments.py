"""Draw the light environments' pictures: `python docs/images/draw_environments.py`."""

from pathlib import Path

import torch
from PIL import Image

import cig_envs
from cig_envs.light.base import LightCore

# File, environment, settings, and how far along the solver's way the first world is.
PICTURES = [
    ("maze", "MazeWorld-v3", {"television": True}, 60),
    ("causal_chains", "CausalChains-v1", {}, 21),
    ("noisy_grid", "NoisyGridWorld", {}, 70),
    ("combo_puzzle", "ComboPuzzle", {}, 20),
    ("open_field", "OpenField-Sparse", {}, 120),
]

for file, name, settings, steps in PICTURES:
    core = cig_envs.make_core(name, 256, "cpu", **settings)
    assert isinstance(core, LightCore)
    core.reset(seed=100)
    core.action_space.seed(100)
    for _ in range(steps):
        action = torch.stack([torch.as_tensor(core.action_space.sample()) for _ in range(core.num_envs)])
        action[0] = core.solver_action()[0]
        core.step(action)
    picture = Image.fromarray(core.render()).quantize(96, Image.Quantize.MAXCOVERAGE)
    picture.save(Path(__file__).with_name(f"{file}.png"), optimize=True)
