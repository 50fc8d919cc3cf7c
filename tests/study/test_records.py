import dataclasses

import pytest

from cig_robot.errors import InputError
from cig_robot.study.definition import read_study
from cig_robot.study.records import Record, append_record, read_records

FIRST = Record("labyrinthe à télé", "rnd", 1, "aaa", {"coverage": 0.5}, [10], {"coverage": [0.5]})
SECOND = dataclasses.replace(FIRST, key="bbb")


def test_a_record_is_thin_and_keeps_every_final_figure(define):
    metrics = [
        {"steps": i, "coverage": i / 300, "noise_time": i % 5 / 10, "ppo/kl": 1} for i in range(1, 101)
    ]
    metrics[-1]["episode_return"] = -2.0
    summary = {"format": 1, "env": "x", "steps": 1_234_567, "coverage": 1 / 3, "episode_return": None}
    record = Record.of(read_study(define()).trials[0], summary, metrics)
    assert record.final == {"steps": 1_234_567, "coverage": 0.3333}
    assert record.steps == list(range(5, 101, 5))
    assert record.curves["coverage"][::19] == [0.01667, 0.3333]
    assert record.curves["noise_time"] == [0.2] * 20
    assert record.curve("episode_return") == ([100], [-2])
    assert "ppo/kl" not in record.curves


@pytest.mark.parametrize(("lost_bytes", "survivors"), [(1, [FIRST]), (9, [])])
def test_a_last_line_that_was_cut_off_spoils_no_other(tmp_path, lost_bytes, survivors):
    path = tmp_path / "results.jsonl"
    append_record(path, FIRST)
    path.write_bytes(path.read_bytes()[:-lost_bytes])
    assert list(read_records(path).values()) == survivors
    append_record(path, SECOND)
    assert list(read_records(path).values()) == [*survivors, SECOND]


def test_a_damaged_line_is_named(tmp_path):
    path = tmp_path / "results.jsonl"
    append_record(path, FIRST)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") + b"=======\r\n")
    with pytest.raises(InputError, match="Line 2 of"):
        read_records(path)
