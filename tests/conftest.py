import pytest
import torch
from simulated_card import simulated_card


@pytest.fixture
def card():
    """Makes "cuda" a simulated card."""
    with simulated_card() as stand_in:
        yield stand_in


@pytest.fixture(autouse=True)
def _one_seeded_thread():
    """Tiny tensors gain nothing from threads, and test processes run side by side."""
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture
def tiny():
    """Settings of a run that takes a fraction of a second."""
    return {
        "env": "MazeWorld-v3",
        "env_kwargs": {"difficulty": "easy", "max_episode_steps": 12},
        "device": "cpu",
        "num_envs": 4,
        "steps": 64,
        "ppo": {"rollout_steps": 8, "epochs": 2},
    }
