import pytest
import tomli_w

TINY = {"steps": 256, "num_envs": 4, "device": "cpu", "ppo": {"rollout_steps": 16, "epochs": 1}}


@pytest.fixture
def define(tmp_path):
    """Writes a tiny study with some keys replaced, and returns its path."""

    def write(settings=None, **keys):
        grid = {"seeds": [100], "environments": ["MazeWorld-v3"], "bonuses": ["none", "rnd"], **keys}
        path = tmp_path / "tiny.toml"
        path.write_text(tomli_w.dumps({**grid, "settings": {**TINY, **(settings or {})}}), encoding="utf-8")
        return path

    return write
