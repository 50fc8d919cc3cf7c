import io
import json
import subprocess
import sys

import pytest
import tomli_w
import torch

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
        ("train --bonsu rnd", "Unknown flag --bonsu. Did you mean '--bonus'"),
        ("train --ppo.epoch=2", "Did you mean '--ppo.epochs'"),
        ("train --bonus rdn", "'rdn' .*--bonus.*'rnd'"),
        ("train --steps 1,000", "--steps: '1,000' is not a whole number"),
        ("train --steps", "Missing value .*--steps"),
        ("train --ppo.epochs 0", "'epochs' must be from 1"),
        ("train --explore-only true", "No flag takes 'true'"),
        ("train --env-kwargs task", "NAME=VALUE"),
        ("train --init-from missing", "not a run folder"),
        ("train --config tiny.toml --mjcf tiny.toml", "--mjcf"),
        ("train --mjcf tiny.toml", r"tiny\.toml"),
        ("study coverage --shard 3/2", "I/N"),
        ("export missing", "not a run folder"),
        ("export missing --out policy.pt", ".onnx"),
        ("eval", "The run folder"),
        ("eval missing", "not a run folder"),
        ("eval missing --video film.txt", ".mp4"),
    ],
)
def test_bad_input_is_named_and_leaves_no_folder(line, message, tmp_path, capsys):
    with pytest.raises(SystemExit, match=message) as stop:
        command(line)
    assert len((capsys.readouterr().err + stop.value.code).splitlines()) <= 2
    assert [path.name for path in tmp_path.iterdir()] == ["tiny.toml"]


def test_cuda_without_a_gpu_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(SystemExit, match=r"0 GPUs\. Use --device cpu"):
        command("train --config tiny.toml --device cuda")
    assert not (tmp_path / "runs").exists()


def test_a_failed_allocation_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr("cig_robot.training.api.Trainer", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(SystemExit, match="does not fit in memory"):
        command("train --config tiny.toml")
    assert not (tmp_path / "runs").exists()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(SystemExit, match=r"pip install 'cig-robot\[export\]'"):
        command("export somewhere")


def test_a_path_with_spaces_and_accents_survives_an_output_that_is_ascii(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    main(["train", "--config", "tiny.toml", "--bonus", "none", "--out", "un été"])
    assert rb"eval 'un \xe9t\xe9'" in sys.stdout.buffer.getvalue()


def test_the_run_to_start_from_gives_the_defaults(tmp_path, capsys):
    command("train --config tiny.toml --bonus none --explore-only --seed 100 --out explored")
    (tmp_path / "more.toml").write_text('init_from = "explored"\nnum_envs = 2\n')
    command("train --init-from explored --steps 32 --num-envs 2 --out flags")
    command("train --config more.toml --steps 32 --out file")
    changes = {"init_from": "explored", "explore_only": False, "steps": 32, "num_envs": 2, "device": "auto"}
    assert Run("flags").settings == Run("file").settings == Run("explored").settings.changed(changes)


def test_the_best_policy_is_reported_and_played(capsys):
    command("train --config tiny.toml --bonus none --eval-every 2 --eval-episodes 1 --out here")
    assert "Best in evaluation, at step 64" in capsys.readouterr().out
    Run("here").policy_path.write_bytes(b"")
    command("eval here --best --episodes 1")
    assert json.loads(capsys.readouterr().out)["episodes"] == 1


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
