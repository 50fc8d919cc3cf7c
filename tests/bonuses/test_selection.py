import numpy as np
import pytest
import torch
from gymnasium import spaces

from cig_robot.bonuses.selection import selected_values
from cig_robot.errors import InputError
from cig_robot.spaces import ObservationColumns

CPU = torch.device("cpu")
NESTED = ObservationColumns(
    {"arm": 3, "arm_tip": 1, "scene": {"cube": (2, 2), "door": spaces.Discrete(3)}}, CPU
)
FLAT = ObservationColumns(6, CPU)
NAMES = ["qpos[0]", "qpos[1]", "cube1.x", "cube1.y", "cube10.x", "goal.x"]


def found(select, columns, names=None):
    return selected_values(select, columns, names).nonzero()[0].tolist()


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        ("arm", [0, 1, 2]),
        ("arm*", [0, 1, 2, 3]),
        ("scene", [4, 5, 6, 7, 8]),
        ("scene/door", [8]),
        ([("scene", "cube", slice(1, 3))], [5, 6]),
        (("arm/-1", "arm_tip"), [2, 3]),
        ([7, 0, 7], [0, 7]),
        (np.array([1, 2]), [1, 2]),
        (slice(None, None, 4), [0, 4, 8]),
        ("7:", [7, 8]),
    ],
    ids=str,
)
def test_keys_paths_indices_and_slices(select, expected):
    assert found(select, NESTED) == expected


@pytest.mark.parametrize(
    ("select", "expected"),
    [("cube*", [2, 3, 4]), ("cube1", [2, 3]), ("cube?.x", [2]), ("qpos[1]", [1]), (["qpos", "5"], [0, 1, 5])],
    ids=str,
)
def test_the_environments_own_names(select, expected):
    assert found(select, FLAT, NAMES) == expected


@pytest.mark.parametrize(
    ("select", "columns", "names", "message"),
    [
        ("cueb1", FLAT, NAMES, "'cueb1'.*Did you mean 'cube1'"),
        ("puck*", FLAT, NAMES, "Choose from: qpos, cube1, cube10, goal."),
        (["arm", "scene/cub/0"], NESTED, None, "Did you mean 'scene/cube'"),
        ("cube", FLAT, None, "no names, so use indices from 0 to 5"),
        (6, FLAT, None, "the observation has indices 0 to 5"),
        ("arm/3:", NESTED, None, "'arm' has indices 0 to 2"),
        ("::0", FLAT, None, "selects nothing"),
        ([], FLAT, None, "is empty"),
        ([True, False], FLAT, None, "not True"),
        (0, FLAT, ["a"], "1 observation_names for 6 numbers"),
    ],
)
def test_mistakes_are_explained(select, columns, names, message):
    with pytest.raises(InputError, match=message):
        found(select, columns, names)
