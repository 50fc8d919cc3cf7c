import json
import shutil

import pytest
from matplotlib.figure import Figure

from cig_robot import Run, Settings, train
from cig_robot.errors import InputError
from cig_robot.study import plot_runs
from cig_robot.study.maps import read_map
from cig_robot.study.plot import FACTORS


@pytest.fixture(scope="module")
def noisy_maze(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / r"$\nope$"
    tiny = {"steps": 256, "num_envs": 4, "device": "cpu", "threads": 1, "ppo": {"rollout_steps": 16}}
    return train("MazeWorld-v3", bonus="none", seed=5, noise="sensors", out=out, progress=False, **tiny)


@pytest.fixture
def panels(monkeypatch):
    """By title, for the pictures that are saved."""
    found, save = {}, Figure.savefig

    def note(figure, *arguments, **keywords):
        found.update({axes.get_title(): axes for axes in figure.axes})
        save(figure, *arguments, **keywords)

    monkeypatch.setattr(Figure, "savefig", note)
    return found


def started_run(path, metrics=None):
    path.mkdir()
    run = Run(path)
    run.write_settings(Settings(env="CartPole-v1"))
    if metrics is not None:
        run.metrics_path.write_text("".join(json.dumps(row) + "\n" for row in metrics) + '{"steps": 9')
    return path


def test_the_map_under_noise_agrees_with_the_summary(noisy_maze):
    visits, reachable = read_map(noisy_maze)
    assert (visits > 0).sum() == noisy_maze.summary["cells"]
    assert (visits > 0).sum() / reachable.sum() == pytest.approx(noisy_maze.summary["coverage"])


def test_the_map_of_an_environment_that_cannot_be_made_has_no_walls(noisy_maze, tmp_path, caplog):
    run = Run(shutil.copytree(noisy_maze.path, tmp_path / "copy"))
    run.write_settings(run.settings.changed({"env": "function make"}))
    assert read_map(run).reachable.all()
    assert "does not show which cells are out of reach" in caplog.text


def test_a_finished_run_and_one_in_progress_share_a_picture(noisy_maze, panels):
    metrics = [{"steps": n, "episode_return": n, **dict.fromkeys(FACTORS, 1 / n)} for n in (1, 2)]
    out = plot_runs([noisy_maze.path, started_run(noisy_maze.path.parent / "cig", metrics)])
    assert out == noisy_maze.path / "comparison.png" and out.read_bytes().startswith(b"\x89PNG")
    assert {"Coverage (%)", "Episode return", "CIG's novelty", "CIG's competence"} < panels.keys()
    assert panels["CIG's learnability"].lines[1].get_ydata().tolist() == [1, 0.5]
    assert panels["Coverage (%)"].lines[0].get_ydata()[-1] == 100 * noisy_maze.summary["coverage"]
    assert panels[r"$\nope$ (none)"].images


def test_a_run_that_has_logged_nothing_says_so(tmp_path, panels):
    assert plot_runs([started_run(tmp_path / "new")]) == tmp_path / "new/plot.png"
    assert [text.get_text() for text in panels[""].texts] == ["No episode has ended yet."]


def test_bad_input_is_refused(tmp_path):
    with pytest.raises(InputError, match="at least one run"):
        plot_runs([])
    with pytest.raises(InputError, match="not a run folder"):
        plot_runs([tmp_path])
    with pytest.raises(InputError, match="PNG"):
        plot_runs([tmp_path], tmp_path / "config.toml")
    assert not list(tmp_path.iterdir())
