import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "steps"),
    [("sb3_ppo", 4096), ("sb3_sac", 310), ("rsl_rl_ppo", 2048), ("gymnasium_wrapper", 2560)],
)
def test_the_example_runs(name, steps, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name, str(steps)])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert f"The bonus has seen {steps:,} steps." in capsys.readouterr().out
