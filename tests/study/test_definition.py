import re
from dataclasses import dataclass, field

import pytest

from cig_robot.errors import InputError
from cig_robot.settings import Settings
from cig_robot.settings.checked import Checked
from cig_robot.study.definition import SHIPPED, read_study
from cig_robot.study.keys import fingerprint


def test_seeds_are_outermost_and_the_method_has_the_last_word(define):
    long = {"label": "long", "env": "ComboPuzzle", "steps": 500, "scale": 2}
    gateless = {"label": "no gate", "bonus": "cig", "cig": {"gate": False}, "steps": 900}
    study = read_study(define(seeds=[7, 3], environments=[long], bonuses=["rnd", gateless]))
    settings = [trial.settings for trial in study.trials]
    assert [(s.seed, s.bonus, s.steps, s.cig.gate) for s in settings] == [
        (7, "rnd", 500, True),
        (7, "cig", 900, False),
        (3, "rnd", 500, True),
        (3, "cig", 900, False),
    ]
    assert {(s.env, s.scale, s.num_envs, s.threads) for s in settings} == {("ComboPuzzle", 2, 4, 1)}
    assert not any(s.eval_every for s in settings)


def test_parts_share_their_runs_and_a_quick_version_changes_them_all(define):
    parts = [{}, {"environments": ["MazeWorld-v3", "ComboPuzzle"], "bonuses": ["rnd"]}]
    path = define(seeds=[7, 3], parts=parts, quick={"seeds": [1], "settings": {"steps": 9}})
    cells = [("MazeWorld-v3", "none"), ("MazeWorld-v3", "rnd"), ("ComboPuzzle", "rnd")]
    for quick, seeds, steps in ((False, [7, 3], 256), (True, [1], 9)):
        found = [trial.settings for trial in read_study(path, quick=quick).trials]
        assert [(s.seed, s.env, s.bonus) for s in found] == [
            (seed, *cell) for seed in seeds for cell in cells
        ]
        assert {(s.steps, s.num_envs) for s in found} == {(steps, 4)}
    with pytest.raises(InputError, match=r"no \[quick\] table"):
        read_study(define(), quick=True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seed": [1]}, "Did you mean 'seeds'?"),
        ({"seeds": []}, "'seeds' must list at least one"),
        ({"seeds": [1, 1]}, "'seeds' lists 1 more than once"),
        ({"bonuses": ["rnd", "rnd"]}, "'bonuses' lists 'rnd' more than once"),
        ({"bonuses": ["rndd"]}, "bonuses entry 'rndd': Unknown bonus"),
        ({"bonuses": ["rnd", 3]}, "bonuses entry 2 must be a name or a table"),
        ({"bonuses": [{"bonus": "rnd"}]}, "bonuses entry 1 needs a 'label'"),
        ({"bonuses": [{"label": "two\nlines"}]}, "bonuses entry 1 needs a 'label'"),
        ({"bonuses": [{"label": "x", "cig": {"gaet": False}}]}, "bonuses entry 'x': In [cig]: Unknown"),
        ({"environments": [{"label": "x", "seed": 1}]}, "environments entry 'x': 'seed' cannot be set"),
        ({"environments": ["a", {"label": "x", "control": "x"}]}, "entry 'x': Unknown control 'x'"),
        ({"parts": [{}, {"bonuses": ["rndd"]}]}, "part 2: bonuses entry 'rndd'"),
        ({"reference": "rdn"}, "Unknown reference 'rdn'"),
        ({"settings": {"steps": 0}}, "[settings]: 'steps' must be"),
    ],
)
def test_a_fault_is_named(define, keys, message):
    with pytest.raises(InputError, match=f"tiny.toml: .*{re.escape(message)}"):
        read_study(define(**keys))


def test_an_unknown_study_is_refused():
    with pytest.raises(InputError, match="'nowhere' is neither"):
        read_study("nowhere")


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.toml")))
def test_each_shipped_study_is_found_by_name(name):
    assert read_study(name).trials


@pytest.mark.parametrize(
    ("bonus", "changes", "matters"),
    [
        ("cig", {"rnd": {"features": 8}}, False),
        ("cig", {"cig_paper": {"members": 3}}, False),
        ("cig", {"policy": {"epsilon": 0.5}}, False),
        ("cig", {"device": "cpu", "threads": 2, "workers": 2, "checkpoint_seconds": 1}, False),
        ("cig", {"eval_every": 7, "eval_episodes": 3}, False),
        ("cig", {"init_from": "explored"}, True),
        ("none", {"scale": 3}, False),
        ("rnd", {"rnd": {"features": 8}}, True),
        ("cig-paper", {"cig_paper": {"members": 3}}, True),
        ("epsilon-greedy", {"policy": {"epsilon": 0.5}}, True),
        ("cig", {"scale": 0}, True),
        ("cig", {"seed": 1}, True),
        ("cig", {"steps": 5}, True),
        ("cig", {"ppo": {"epochs": 9}}, True),
        ("cig", {"env_kwargs": {"television": False}}, True),
    ],
)
def test_the_key_follows_only_what_affects_the_run(bonus, changes, matters):
    settings = Settings(bonus=bonus)
    assert (fingerprint(settings) != fingerprint(settings.changed(changes))) == matters


def test_the_key_outlasts_new_settings_that_are_off():
    @dataclass(frozen=True, kw_only=True)
    class Table(Checked):
        weight: float = 0.0

    @dataclass(frozen=True, kw_only=True)
    class Later(Settings):
        switch: bool = False
        table: Table = field(default_factory=Table)

    assert fingerprint(Later()) == fingerprint(Settings()) != fingerprint(Later(table=Table(weight=1)))
