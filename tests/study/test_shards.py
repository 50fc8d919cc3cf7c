import subprocess
import sys

import pytest

from cig_robot.errors import InputError
from cig_robot.study.definition import read_study
from cig_robot.study.records import read_records
from cig_robot.study.shards import Shard
from cig_robot.study.trials import record_trial


@pytest.mark.parametrize("numbers", [(0, 1, 2), (1, 2, 3)])
def test_the_shards_take_each_run_once_whether_they_count_from_0_or_1(define, numbers):
    twin = {"label": "twin", "bonus": "none"}
    trials = read_study(define(seeds=[100, 101], bonuses=["none", "rnd", twin])).trials
    parts = [Shard.parse(f"{number}/3").of(trials) for number in numbers]
    assert sorted(map(len, parts)) == [1, 1, 2]
    assert {trial.key for part in parts for trial in part} == {trial.key for trial in trials}


def test_a_shard_gets_its_share_of_each_method(define):
    trials = read_study(define(seeds=[100, 101, 102, 103], bonuses=["none", "rnd"])).trials
    assert [trial.method for trial in Shard.parse("1/2").of(trials)] == ["none", "rnd"] * 2


@pytest.mark.parametrize("text", ["3/2", "0/0", "-1/2", "2", "a/b", "/4"])
def test_a_bad_shard_is_named(text):
    with pytest.raises(InputError, match="I/N"):
        Shard.parse(text)


def test_a_run_that_another_process_has_recorded_is_not_trained_again(define, tmp_path):
    (tmp_path / "runs").mkdir()
    trial = read_study(define()).trials[0]
    assert record_trial(tmp_path, False, trial) == record_trial(tmp_path, False, trial)
    assert len((tmp_path / "results.jsonl").read_bytes().splitlines()) == 1


@pytest.mark.slow
def test_shards_run_at_once_into_one_folder(define, tmp_path):
    path, out = define(seeds=[100, 101]), tmp_path / "out"
    command = [sys.executable, "-m", "cig_robot", "study", path, "--out", out, "--jobs", "1", "--shard"]
    shards = [
        subprocess.Popen([*command, f"{number}/2"], stderr=subprocess.PIPE, text=True) for number in (1, 2)
    ]
    for shard, (_, log) in [(shard, shard.communicate()) for shard in shards]:
        assert shard.returncode == 0, log
        assert "2 of 2 runs to do" in log
    assert read_records(out / "results.jsonl").keys() == {trial.key for trial in read_study(path).trials}
    assert "4 of 4 runs have finished" in (out / "report.md").read_text(encoding="utf-8")
