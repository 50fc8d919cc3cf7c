import pytest
import torch
from simulated_card import simulated_card


@pytest.fixture
def card():
    """Makes "cuda" a simulated card."""
    with simulated_card() as stand_in:
        yield stand_in


@pytest.fixture
def any_card(request):
    """Makes "cuda" a real card if there is one. Returns the name of its kernel."""
    if torch.cuda.is_available():
        return "cuda"
    request.getfixturevalue("card")
    return "reference"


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
