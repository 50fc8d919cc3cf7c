import numpy as np
import pytest
import torch
from gymnasium import spaces

from cig_robot.errors import InputError
from cig_robot.spaces import ObservationColumns, action_columns

CPU = torch.device("cpu")

NESTED = spaces.Dict(
    {
        "arm": spaces.Dict({"joints": spaces.Box(-1, 1, (2, 2)), "mode": spaces.Discrete(3, start=-1)}),
        "mission": spaces.Text(8),
        "pair": spaces.Tuple([spaces.Box(0, 255, (), np.uint8), spaces.MultiDiscrete([2, 3])]),
    }
)
NESTED_OBS = {
    "arm": {"joints": np.array([[[0.5, 1.0], [-1.0, 0.0]]]), "mode": np.array([1])},
    "mission": None,
    "pair": (np.array([200], np.uint8), np.array([[0, 1]])),
}


def test_nested_observations_become_columns_in_order():
    columns = ObservationColumns(NESTED, CPU)
    assert columns.encode(NESTED_OBS).tolist() == [[0.5, 1, -1, 0, 0, 0, 1, 200, 1, 0, 0, 1, 0]]
    assert columns.skipped == ["observation['mission']"]


def test_decoding_undoes_encoding():
    columns = ObservationColumns(NESTED, CPU)
    flat = columns.encode(NESTED_OBS)
    assert columns.decode(flat)["arm"]["mode"].tolist() == [1]
    assert torch.equal(columns.encode(columns.decode(flat)), flat)


@pytest.mark.parametrize(("shape", "size"), [(3, 3), ((2, 3), 6), ({"a": 2, "b": (3,)}, 5)])
def test_plain_shapes_stand_in_for_spaces(shape, size):
    assert ObservationColumns(shape, CPU).size == size


def test_a_category_outside_its_space_gives_nan():
    encoded = action_columns(spaces.Discrete(3), CPU).encode(np.array([2, 3, -1, np.nan]))
    assert encoded.isnan().all(1).tolist() == [False, True, True, True]


def test_reversed_arrays_are_taken():
    assert ObservationColumns(3, CPU).encode(np.arange(3.0)[::-1]).tolist() == [2, 1, 0]


def test_continuous_actions_are_scaled_and_clipped_where_bounded():
    low, high = np.float32([0, -np.inf, 5, 3]), np.float32([10, np.inf, np.inf, 3])
    actions = action_columns(spaces.Box(low, high), CPU)
    assert actions.decode(torch.tensor([[0.0, 0, 0, 0], [5, 5, -5, 1]])).tolist() == [
        [5, 0, 6, 3],
        [10, 5, 5, 3],
    ]
    assert actions.encode(np.array([20.0, 7, 6, 3])).tolist() == [1, 7, 0, 0]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4, start=2),
        spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[1, 0], [-2, 0]]),
        spaces.MultiBinary([2, 3]),
    ],
    ids=str,
)
def test_discrete_actions_survive_a_round_trip(space):
    space.seed(0)
    drawn = np.stack([space.sample() for _ in range(20)])
    actions = action_columns(space, CPU)
    assert np.array_equal(actions.decode(actions.encode(drawn)), drawn)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: ObservationColumns(spaces.Sequence(spaces.Discrete(2)), CPU), "Sequence"),
        (lambda: ObservationColumns(spaces.Text(3), CPU), "no numbers"),
        (lambda: ObservationColumns(spaces.Discrete(10**9), CPU), "limit is 65,536"),
        (lambda: action_columns(spaces.Dict({"a": spaces.Discrete(2)}), CPU), "Dict"),
        (lambda: ObservationColumns(3, CPU).encode(np.zeros((5, 4))), r"\(5, 4\).*\(3,\)"),
        (lambda: ObservationColumns({"a": 1}, CPU).encode({"b": 1}), r"observation\['a'\] is missing"),
    ],
)
def test_what_cannot_be_used_is_named(make, named):
    with pytest.raises(InputError, match=named):
        make()
