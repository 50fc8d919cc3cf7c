import pytest
import torch

import cig_robot


@pytest.fixture
def train(tiny, tmp_path):
    def run(name="run", **changes):
        settings = cig_robot.Settings().changed(tiny)
        return cig_robot.train(settings=settings, out=tmp_path / name, progress=False, **changes)

    return run


@pytest.fixture
def contents():
    return lambda run: {path.name: path.read_bytes() for path in run.path.iterdir()}


@pytest.fixture
def assert_same_run():
    def check(first, second):
        assert first.metrics == second.metrics
        assert first.policy_path.read_bytes() == second.policy_path.read_bytes()
        states = [run.read_checkpoint()["trainer"]["modules"] for run in (first, second)]
        torch.testing.assert_close(*states, rtol=0, atol=0)

    return check
