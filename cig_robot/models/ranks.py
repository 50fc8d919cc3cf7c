"""What the processes of a distributed run tell each other. A process on its own tells nobody anything.

Every rank must make the same calls in the same order, with tensors of the same shapes.
"""

import io
from collections.abc import Iterable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def index() -> int:
    return dist.get_rank() if count() > 1 else 0


def sum_(tensor: Tensor) -> Tensor:
    if count() > 1:
        dist.all_reduce(tensor)
    return tensor


def mean_(tensor: Tensor) -> Tensor:
    return sum_(tensor).div_(count()) if count() > 1 else tensor


def max_(tensor: Tensor) -> Tensor:
    if count() > 1:
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return tensor


def copy_first_(tensors: Iterable[Tensor]) -> None:
    """Give every rank the values that the first has."""
    if count() > 1:
        for tensor in tensors:
            dist.broadcast(adjacent := tensor.detach().contiguous(), 0)
            tensor.detach().copy_(adjacent)


def gather(value: T) -> list[T]:
    """Each rank's small Python value, in order. No rank returns before all have called."""
    values = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


def states_of_others(state: dict[str, Any]) -> list[dict[str, Any]]:
    """On the first rank, the states of the rest, on the CPU. Elsewhere, none."""
    if count() == 1:
        return []
    if index() > 0:
        # A pickled tensor would come back on its sender's device.
        torch.save(state, file := io.BytesIO())
        dist.gather_object(file.getvalue())
        return []
    files = [b""] * count()
    dist.gather_object(b"", files)
    return [torch.load(io.BytesIO(file), map_location="cpu", weights_only=True) for file in files[1:]]
