import numpy as np
import pytest

from cig_robot.errors import InputError
from cig_robot.settings import Settings, read_settings, to_toml
from cig_robot.settings.batches import batch_rows


def test_a_saved_file_reads_back_as_the_same_settings(tmp_path):
    settings = Settings().changed(
        {"env": 'mö "dule:Id', "env_kwargs": {"a": [1, 2.5]}, "cig": {"hidden": [7]}, "seed": np.int64(3)}
    )
    path = tmp_path / "config.toml"
    path.write_text(to_toml(settings), encoding="utf-8")
    assert read_settings(path) == settings


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    path = tmp_path / "config.toml"
    path.write_bytes(b'\xef\xbb\xbfbonus = "rnd"\r\nsteps = 1e6\r\n[ppo]\r\nepochs = 2\r\n')
    settings = read_settings(path)
    assert (settings.bonus, settings.steps, settings.ppo.epochs) == ("rnd", 1_000_000, 2)
    assert type(settings.steps) is int


def test_a_table_changes_only_what_it_names():
    paper = Settings().changed({"cig_paper": {"members": 3}}).cig_paper
    assert (paper.members, paper.estimator) == (3, "bhattacharyya")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('bonsu = "rnd"', "Unknown setting 'bonsu'. Did you mean 'bonus'"),
        ('bonus = "rdn"', "Unknown bonus 'rdn'. Did you mean 'rnd'"),
        ("[ppo]\nepoch = 2", r"In \[ppo\]: Unknown setting 'epoch'. Did you mean 'epochs'"),
        ("[cig]\nmembers = 1", "'members' must be from 2 to 32, not 1"),
        ("[cig]\nhidden = [8, 0]", "'hidden' must be from 1 to 4,096"),
        ("steps = 1.5", "'steps' must be a whole number"),
        ("steps = true", "'steps' must be a whole number"),
        ("scale = nan", "'scale' must be a finite number"),
        ('explore_only = "no"', "must be true or false"),
        ("ppo = 3", "'ppo' must be a table"),
        ("steps = ", "not valid TOML"),
    ],
)
def test_a_bad_file_gets_an_error_that_names_the_cause(tmp_path, text, message):
    path = tmp_path / "config.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_settings(path)


def test_a_batch_follows_the_rollout_unless_it_is_set():
    assert [batch_rows(0, rows) for rows in (0, 64, 2048, 4096, 16_384)] == [256, 256, 256, 512, 1024]
    assert batch_rows(100, 16_384) == 100
