import json
import subprocess
import sys

import pytest
import tomli_w

from cig_robot import Run, ops
from cig_robot.cli import main


@pytest.fixture(autouse=True)
def config(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny.toml").write_text(tomli_w.dumps(tiny))


def command(line):
    main(line.split())


def test_flags_override_the_file_and_the_run_is_reported(capsys):
    command("train --config tiny.toml --steps 1e2 --ppo.epochs 1 --env-kwargs television=True branching=0.5")
    settings = Run("runs/MazeWorld-v3_cig_seed0").settings
    assert (settings.steps, settings.ppo.epochs, settings.ppo.rollout_steps) == (100, 1, 8)
    assert settings.env_kwargs == {
        "difficulty": "easy",
        "max_episode_steps": 12,
        "television": True,
        "branching": 0.5,
    }
    printed = capsys.readouterr()
    assert "coverage" in printed.out
    assert "The run is in runs/MazeWorld-v3_cig_seed0\n" in printed.out
    assert "128 of 100 steps" in printed.err


def test_a_runs_config_repeats_it_in_a_new_folder():
    command("train --config tiny.toml")
    command("train --config runs/MazeWorld-v3_cig_seed0/config.toml")
    assert Run("runs/MazeWorld-v3_cig_seed0").metrics == Run("runs/MazeWorld-v3_cig_seed0_2").metrics


def test_resume_then_eval(capsys, caplog):
    command("train --config tiny.toml --out here")
    command("train --resume here --steps 1_28")
    assert "Resuming here from step 64." in caplog.text
    assert Run("here").summary["steps"] == 128
    capsys.readouterr()
    command("eval here --episodes 3")
    assert json.loads(capsys.readouterr().out)["episodes"] == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --env MazeWorld-v9", "MazeWorld"),
        ("train --env MazeWorld-v3 --env-kwargs colour=red", "colour"),
        ("train --env-kwargs task=juggle", "juggle"),
        ("train --device cuda:99", "cuda:99"),
        ("train --device gpu", "Unknown device 'gpu'"),
        ("train --steps 0", "'steps' must be"),
        ("train --config missing.toml", "missing.toml"),
        ("train --resume missing", "not a run folder"),
        ("train --config tiny.toml --out .", "not an empty folder"),
        ("train --config tiny.toml --noise-kwargs std=1", "--noise"),
        ("train --config tiny.toml --num-envs 1e6 --ppo.rollout-steps 60000", "memory"),
        ("eval missing", "not a run folder"),
        ("eval missing --video film.txt", ".mp4"),
    ],
)
def test_bad_input_is_named_and_leaves_no_folder(line, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        command(line)
    assert [path.name for path in tmp_path.iterdir()] == ["tiny.toml"]


def test_info_names_the_kernel(capsys):
    command("info")
    lines = dict(map(str.strip, line.split(":", 1)) for line in capsys.readouterr().out.splitlines())
    assert lines["kernel"] == ops.kernel_name(lines["device"].split()[0])


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from cig_robot.cli import main; main(['train', '--help'])", "torch"),
        ("from cig_robot import CIG; CIG(3, 2)", "mujoco"),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, absent):
    report = f"import atexit, sys; atexit.register(lambda: print({absent!r} in sys.modules)); "
    result = subprocess.run([sys.executable, "-c", report + code], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1] == "False"
