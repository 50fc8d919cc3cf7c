"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from cig_robot.errors import InputError
from cig_robot.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPETS = {
    page: re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL) for page in PAGES
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if SNIPPETS[page]], ids=lambda page: page.name)
def test_the_python_examples_run(page):
    for block in SNIPPETS[page]:
        exec(block, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r'(?:\]\(|src=")(?!http)([^)#"]+)', page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#([^)]+)\)", page.read_text(encoding="utf-8")):
        text = (page.parent / (target or page.name)).read_text(encoding="utf-8").lower()
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    ("row", "change"),
    [
        ("`num_envs`", lambda size: {"num_envs": size}),
        ("`ppo.rollout_steps`", lambda size: {"ppo": {"rollout_steps": size}}),
        ("`workers`, `threads`", lambda size: {"workers": size}),
        ("Width of a layer", lambda size: {"policy": {"hidden": [size]}}),
        ("Members of an ensemble", lambda size: {"cig": {"members": size}}),
        ("A bonus's `batch_size`", lambda size: {"cig": {"batch_size": size}}),
        ("`ppo.minibatch_size`", lambda size: {"ppo": {"minibatch_size": size}}),
        ("`cig.places`", lambda size: {"cig": {"places": size}}),
        ("A bonus's replay buffer", lambda size: {"cig": {"replay_size": size}}),
    ],
)
def test_the_stated_limits_are_the_real_ones(row, change):
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8").partition("## Limits")[2]
    (stated,) = re.findall(rf"\| {re.escape(row)} \| ([\d,]+)", page)
    limit = int(stated.replace(",", ""))
    Settings().changed(change(limit))
    with pytest.raises(InputError, match="must be from"):
        Settings().changed(change(limit + 1))


@pytest.mark.slow
def test_the_example_trains_and_films(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train_robomanip.py", "2000"])
    runpy.run_path(str(ROOT / "examples" / "train_robomanip.py"))
    (video,) = tmp_path.glob("runs/*/policy.mp4")
    assert video.stat().st_size > 10_000


@pytest.mark.slow
def test_the_exported_example_agrees_with_python(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["export_policy.py", "2000"])
    runpy.run_path(str(ROOT / "examples" / "export_policy.py"))
    pairs = re.findall(r"Python: (\S+) +ONNX: (\S+)", capsys.readouterr().out)
    assert len(pairs) == 5
    assert all(float(python) == pytest.approx(float(onnx), abs=2e-4) for python, onnx in pairs)


@pytest.mark.slow
def test_the_example_learns_from_what_it_explored(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["explore_then_learn.py", "2000"])
    example = runpy.run_path(str(ROOT / "examples" / "explore_then_learn.py"))
    settings = example["tuned"].settings
    assert (settings.init_from, settings.explore_only) == (str(example["explored"].path), False)
