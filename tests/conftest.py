import contextlib
import warnings

import pytest
import torch
from torch.overrides import TorchFunctionMode

_READS = {"item", "tolist", "numpy", "__bool__", "__int__", "__float__", "__index__", "equal"}
_SHAPED_BY_VALUES = {"nonzero", "masked_select", "unique"}


class _RefuseReads(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function.__name__ not in _READS | _SHAPED_BY_VALUES
        if function.__name__ in ("__getitem__", "__setitem__"):
            indices = args[1] if isinstance(args[1], tuple) else args[1:2]
            assert all(getattr(index, "dtype", None) != torch.bool for index in indices)
        return function(*args, **(kwargs or {}))


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """A context in which no tensor says that it is on a CPU, and whatever would stall a GPU fails."""

    @contextlib.contextmanager
    def context():
        with monkeypatch.context() as patch, _RefuseReads(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "ops.score uses the much slower PyTorch reference")
            patch.setattr(torch.Tensor, "is_cpu", False, raising=False)
            yield

    return context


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
