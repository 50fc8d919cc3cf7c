import multiprocessing
import operator
import os
import signal
from contextlib import closing
from functools import partial

from cig_robot.study.pool import Pool


def outcomes(calls, size=1, stopping=lambda: False):
    with closing(Pool(size, stopping)) as pool:
        return [outcome for _, outcome in pool.run(operator.call, calls)]


def test_workers_are_reused_and_then_ended():
    assert len(set(outcomes([os.getpid] * 6, size=2)) - {os.getpid()}) == 2
    assert not multiprocessing.active_children()


def test_an_error_or_a_crash_costs_one_task():
    calls = [partial(int, "x"), partial(signal.raise_signal, signal.SIGKILL), partial(int, "7")]
    failed, crashed, last = outcomes(calls)
    assert failed.message.startswith("ValueError") and "Traceback" in failed.details
    assert "died with signal 9" in crashed.message
    assert last == 7


def test_no_task_starts_after_a_stop(tmp_path):
    calls = [(tmp_path / name).touch for name in "ab"]
    assert outcomes(calls, stopping=(tmp_path / "a").exists) == [None]
    assert not (tmp_path / "b").exists()
