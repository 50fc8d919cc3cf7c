import numpy as np
import pytest

from cig_robot.study.estimates import estimate, mean_curve, mean_over


def test_the_interval_holds_95_percent_and_is_repeatable():
    values = dict(enumerate(np.random.default_rng(0).normal(5, 2, 200)))
    found = estimate(values)
    assert (found.high - found.low) / 2 == pytest.approx(
        1.96 * np.std([*values.values()]) / 200**0.5, rel=0.04
    )
    assert found == estimate(dict(reversed(values.items())))


@pytest.mark.filterwarnings("error")
def test_no_spread_gives_no_width():
    assert estimate({}) is None
    assert estimate({4: 2.0}) == (2, 2, 2, 1)
    assert estimate({1: 2.0, 2: 2.0, 3: 2.0}) == (2, 2, 2, 3)


def test_a_seed_that_one_group_lacks_stays_out_of_the_mean():
    assert mean_over([{1: 10, 2: 90}, {1: 20}]) == {1: 15}


def test_curves_are_averaged_where_every_seed_has_a_value():
    curve = mean_curve([([10, 20, 30], [0, 2, 4]), ([15, 25], [10, 20]), ([], [])])
    assert (curve.steps.tolist(), curve.mean.tolist()) == ([20, 30], [8.5, 12])


@pytest.mark.parametrize(("target", "steps"), [(0, 0), (1, 50), (3, 150), (4, 200), (4.1, None)])
def test_steps_to_reach(target, steps):
    assert mean_curve([([100, 200, 300], [2, 4, 4])]).steps_to_reach(target) == steps
