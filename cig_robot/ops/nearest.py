"""Nearest-neighbour search: one native pass on a CPU, and its plain PyTorch twin elsewhere."""

import torch
from torch import Tensor

from cig_robot.ops import selection, threads
from cig_robot.ops.extension import kernels

# Distances that the reference holds at once.
_DISTANCES = 2**26


def nearest(queries: Tensor, points: Tensor, rank: int) -> Tensor:
    """For each of the `[rows, width]` queries, the indices of its `rank` nearest points, nearest first.

    `points` is `[count, width + 1]`. Each ends in its squared length, which is infinite if it is absent.
    """
    (rows, width), count = queries.shape, len(points)
    if not (
        selection.addressable(queries, points) and points.shape[1:] == (width + 1,) and count >= rank > 0
    ):
        return reference(queries, points, rank)
    queries, points = queries.contiguous(), points.contiguous()
    found = queries.new_empty(rows, rank, dtype=torch.int64)
    addresses = (tensor.data_ptr() for tensor in (queries, points, found))
    kernels.nearest(rows, count, width, rank, *addresses, selection.cpu_kernel(), threads.available())
    return found


def reference(queries: Tensor, points: Tensor, rank: int) -> Tensor:
    # The product of (−2q, 1) and (p, |p|²) orders the points by their distance from q.
    lifted = torch.nn.functional.pad(-2 * queries, (0, 1), value=1)
    pieces = lifted.split(max(_DISTANCES // len(points), 1))
    return torch.cat([_least(piece @ points.T, rank) for piece in pieces])


def _least(values: Tensor, rank: int) -> Tensor:
    # On a card, `topk` passes over the values several times.
    return values.argmin(1, keepdim=True) if rank == 1 else values.topk(rank, largest=False).indices
