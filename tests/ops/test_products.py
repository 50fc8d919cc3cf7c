"""The CPU kernels that are built on matrix products, against their references."""

import math

import pytest
import torch

from cig_robot import ops
from cig_robot.ops import nearest, perceptrons, scatter, selection
from cig_robot.ops.perceptrons import Layout


@pytest.fixture(params=ops.build_info()["cpu_kernels_usable"])
def native(request, monkeypatch):
    """Gives the references, and takes them away from the operations."""
    monkeypatch.setattr(selection, "cpu_kernel", lambda: request.param)
    monkeypatch.setattr(perceptrons, "SLOW_KERNEL", None)
    references = {module: module.reference for module in (nearest, perceptrons, scatter)}
    for module in references:
        monkeypatch.setattr(module, "reference", None)
    return references


@pytest.fixture(params=[1, 3])
def threads(request):
    torch.set_num_threads(request.param)


def with_gradients(function, x, weights, layout, upstream):
    x, weights = x.clone().requires_grad_(), weights.clone().requires_grad_()
    outputs = function(x, weights, layout)
    return outputs, *torch.autograd.grad(outputs, (x, weights), upstream)


def random_weights(members, layout):
    return torch.randn(members, sum(layout.sizes())) / max(layout.widths) ** 0.5


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("members", "rows", "widths", "shaping"),
    [
        (1, 1, (1, 1), 1),
        (2, 7, (15, 16, 17, 5), 2),
        (3, 67, (11, 47, 3), 0),
        (1, 133, (32, 33, 6, 95, 48), 48),
        (2, 271, (75, 128, 64, 30), 15),
    ],
)
def test_perceptrons_and_their_gradients(native, threads, members, rows, widths, shaping, shared):
    layout = Layout(widths, shaping)
    x = torch.randn(*(() if shared else (members,)), widths[0], rows).mT
    weights, upstream = random_weights(members, layout), torch.randn(members, widths[-1], rows).mT
    found = with_gradients(perceptrons.perceptrons, x, weights, layout, upstream)
    expected = with_gradients(native[perceptrons], x.double(), weights.double(), layout, upstream.double())
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4, check_dtype=False)
    assert torch.equal(perceptrons.perceptrons(x, weights, layout), found[0])
    again = with_gradients(perceptrons.perceptrons, x, weights, layout, upstream)
    assert torch.equal(again[2], found[2])


def test_a_perceptron_worked_by_hand():
    # Hidden: relu(1 + 2·2 + 0.5, −1 − 2 + 0.25) = (5.5, 0). Outputs: 2·5.5 − 1, and 5.5 + 1.
    weights = torch.tensor([[1, -1, 2, -1, 0.5, 0.25, 2, 1, 3, 3, -1, 1]])
    for function in (perceptrons.perceptrons, perceptrons.reference):
        x, layout = torch.tensor([[1.0, 2.0]]), Layout((2, 2, 2), shaping=1)
        outputs, of_x, of_weights = with_gradients(function, x, weights, layout, torch.ones(1, 1, 2))
        assert outputs.tolist() == [[[10, 6.5]]]
        assert of_x.tolist() == [[2, 4]]
        assert of_weights.tolist() == [[2, 0, 4, 0, 2, 0, 5.5, 5.5, 0, 0, 1, 1]]


def test_a_nan_spoils_its_own_row_and_no_later_call(native):
    layout, x = Layout((5, 9, 3), 3), torch.randn(20, 5)
    weights, upstream = random_weights(1, layout), torch.ones(1, 20, 3)
    clean = with_gradients(perceptrons.perceptrons, x, weights, layout, upstream)
    spoilt = x.index_fill(0, torch.tensor(4), math.nan)
    outputs, _, of_weights = with_gradients(perceptrons.perceptrons, spoilt, weights, layout, upstream)
    assert outputs[0].isnan().any(1).nonzero().tolist() == [[4]]
    assert of_weights.isnan().any()
    torch.testing.assert_close(with_gradients(perceptrons.perceptrons, x, weights, layout, upstream), clean)


@pytest.mark.parametrize(("shape", "size"), [((4, 6), 18), ((3, 4, 5), 18), ((4, 5), 17)])
def test_shapes_that_do_not_fit_never_reach_the_perceptrons_kernel(shape, size):
    with pytest.raises(RuntimeError, match="size"):
        perceptrons.perceptrons(torch.zeros(shape), torch.zeros(2, size), Layout((5, 3), 3))


def lifted(points, present):
    lengths = torch.where(present, points.square().sum(1), math.inf)
    return torch.column_stack([points * present[:, None], lengths])


@pytest.mark.parametrize(
    ("rows", "count", "width", "rank"), [(1, 1, 1, 1), (70, 33, 3, 5), (1100, 300, 17, 1), (200, 700, 64, 32)]
)
def test_the_nearest_points(native, threads, rows, count, width, rank):
    queries, points = torch.randn(width, rows).T, torch.randn(count, width)
    points[:, 1::3] = 0
    present = (torch.rand(count) < 0.8) | (torch.arange(count) < rank)
    distances = torch.cdist(queries.double(), points.double()).masked_fill(~present, math.inf)
    for search in (nearest.nearest, native[nearest]):
        found = distances.gather(1, search(queries, lifted(points, present), rank))
        torch.testing.assert_close(found, distances.sort().values[:, :rank], rtol=0, atol=1e-4)


@pytest.mark.parametrize("held", [0, 2])
def test_absent_points_fill_the_places_that_are_left(native, held):
    present = torch.arange(9) >= 9 - held
    found = nearest.nearest(torch.randn(5, 4), lifted(torch.randn(9, 4), present), 3)
    assert present[found].tolist() == [[True] * held + [False] * (3 - held)] * 5


@pytest.mark.parametrize("shape", [(1, 1), (30, 2, 17), (900, 129), (700, 4, 48)])
def test_the_mean_and_scatter_matrix(native, threads, shape):
    rows, valid = torch.randn(shape) + 1000, torch.rand(shape[0]) < 0.8
    rows[..., 0], valid[0] = 0.3, True
    mean, matrix = scatter.scatter(rows, valid)
    expected_mean, expected = native[scatter](rows, valid)
    torch.testing.assert_close(mean, expected_mean, rtol=1e-12, atol=0)
    torch.testing.assert_close(matrix, expected, rtol=0, atol=1e-6 * shape[0])
    assert not matrix[..., 0, :].any()
    assert not any(part.any() for part in scatter.scatter(rows, valid & False))
