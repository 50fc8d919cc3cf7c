import pytest

from cig_robot.errors import InputError
from cig_robot.study import report_study
from cig_robot.study.definition import read_study
from cig_robot.study.records import Record, append_record

# Not valid as mathematics, so that matplotlib fails if it reads the label as that.
ODD = r"_a|b $\nope$"
ESCAPED = r"\_a\|b \$\\nope\$"


def record(path, coverage):
    for trial in read_study(path).trials:
        labels = (trial.environment, trial.method, trial.settings.seed)
        if value := coverage.get(labels):
            curves = {"coverage": [value / 2, value]}
            finished = Record(*labels, trial.key, {"coverage": value}, [500, 1000], curves)
            append_record(path.parent / "results.jsonl", finished)


def test_the_mean_over_unlike_environments_can_be_left_out(define, tmp_path):
    path = define(seeds=[1], environments=["maze", "car"], bonuses=["rnd"], mean=False)
    record(path, {("maze", "rnd", 1): 0.1, ("car", "rnd", 1): 0.3})
    assert "| rnd | 10.0 n=1 | 30.0 n=1 |" in report_study(path, tmp_path).read_text("utf-8").splitlines()


def test_a_partial_study_gives_the_tables_worked_by_hand(define, tmp_path):
    path = define(
        seeds=[1, 2],
        environments=["maze", {"label": "tv", "noise": "television", "control": "maze"}],
        bonuses=["rnd", {"label": ODD, "bonus": "cig"}],
        figures=["coverage", "success_rate"],
        reference="rnd",
    )
    maze = {("maze", "rnd", 1): 0.1, ("maze", "rnd", 2): 0.3, ("maze", ODD, 1): 0.3, ("maze", ODD, 2): 0.5}
    record(path, maze | {("tv", "rnd", 1): 0.04, ("tv", ODD, 1): 0.2, ("tv", ODD, 2): 0.4})
    report = report_study(path, tmp_path).read_text(encoding="utf-8")
    for line in [
        "**This study is not complete.** 7 of 8 runs have finished. Seeds: 1, 2.",
        "| Method | maze | tv | Mean |",
        "| rnd | 20.0 [10.0, 30.0] n=2 | 4.0 n=1 | 7.0 n=1 |",
        f"| {ESCAPED} | 40.0 [30.0, 50.0] n=2 | 30.0 [20.0, 40.0] n=2 | 35.0 [25.0, 45.0] n=2 |",
        f"| {ESCAPED} | +20.0 [+20.0, +20.0] n=2 | +16.0 n=1 | +18.0 n=1 |",
        "| Method | tv − maze |",
        "| rnd | -6.0 n=1 |",
        f"| rnd | not reached ({ESCAPED}) | not reached ({ESCAPED}) |",
        f"| {ESCAPED} | 500 (50% of the run; rnd) | 133 (13% of the run; rnd) |",
        "No finished run reports this figure.",
    ]:
        assert line in report.splitlines()
    for name in ("coverage.png", "coverage-curves.png"):
        assert f"(plots/{name})" in report
        assert (tmp_path / "plots" / name).read_bytes().startswith(b"\x89PNG")


def test_a_stale_record_is_counted_and_left_out(define, tmp_path):
    record(define(), {("MazeWorld-v3", "none", 100): 0.1, ("MazeWorld-v3", "rnd", 100): 0.2})
    report = report_study(define({"rnd": {"features": 8}}), tmp_path).read_text(encoding="utf-8")
    assert "| none | 10.0 n=1 |\n| rnd | – |" in report
    assert "has their settings now: 1." in report


def test_a_folder_with_no_records_is_refused(define, tmp_path):
    with pytest.raises(InputError, match="no run of this study has finished"):
        report_study(define(), tmp_path / "mistyped")
    assert not (tmp_path / "mistyped").exists()


def test_each_part_has_its_section_and_pictures_from_the_runs_that_they_share(define, tmp_path):
    path = define(environments=["maze"], parts=[{"title": "Both"}, {"bonuses": ["rnd"]}])
    record(path, {("maze", "none", 100): 0.1, ("maze", "rnd", 100): 0.3})
    opening, first, second = report_study(path, tmp_path).read_text(encoding="utf-8").split("\n# ")
    assert "2 of 2 runs have finished" in opening
    assert first.startswith("Both") and "| none | 10.0 n=1 |\n| rnd | 30.0 n=1 |" in first
    assert second.startswith("Part 2") and "| rnd | 30.0 n=1 |" in second and "none" not in second
    assert {"1-coverage.png", "2-coverage.png"} <= {file.name for file in tmp_path.glob("plots/*")}
