"""Checks the contenders on one case, then times them."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cig_robot import ops
from kernel_sweep import textbook, timing
from kernel_sweep.cases import Case

# Calls rotate through copies of the input that together outgrow the caches, unless the input is tiny.
ROTATION_BYTES, MAX_COPIES = 256 * 2**20, 4096
DISTINCT_ROWS, CHECKED_ROWS = 8192, 16

Scorer = Callable[..., Sequence[Tensor]]


@dataclass(frozen=True)
class Result:
    case: Case
    estimator: str
    microseconds: dict[str, float]  # "kernel", "eager", perhaps "compiled", and "floor"
    read_gigabytes_per_second: float


@functools.cache
def _ballast(device: str) -> Tensor:
    """More than the caches hold. A plain sum over it measures the bandwidth."""
    return torch.ones(ROTATION_BYTES // 2, device=device)


def measure(case: Case, estimators: Sequence[str], device: str, clock: timing.Clock) -> Iterator[Result]:
    copies = _copies_of_input(case, device)
    rotation = itertools.cycle([copy.unbind() for copy in copies])
    options = {"resolution": case.resolution, "weights": _weights(case, device)}
    checked = [*range(min(case.rows, CHECKED_ROWS)), -1]
    sample = copies[0][:, :, checked]
    # Alpha is the rows' entropy, so the gate is half open and sensitive.
    alpha = ops.reference.score(*sample.double(), 0.0, **options).entropy.mean().float()

    for estimator in estimators:
        expected = torch.stack(ops.reference.score(*sample.double(), alpha, estimator, **options))
        contenders: dict[str, timing.Call] = {}
        for name, scorer in _scorers(case, copies[0, 0].shape).items():
            call = functools.partial(_score_next, scorer, rotation, alpha, estimator, options)
            if name == "eager":  # It runs the same code at any size, and can take seconds.
                found = torch.stack(scorer(*sample, alpha, estimator, **options))
            else:
                found = torch.stack(call())[:, checked]
            rtol, atol = (1e-4, 1e-9) if name == "kernel" else (1e-2, 1e-3)
            torch.testing.assert_close(found.double(), expected, rtol=rtol, atol=atol)
            contenders[name] = call
        # It takes turns with the contenders, since a shared machine's bandwidth changes by the second.
        times = timing.microseconds(contenders | {"sum": _ballast(device).sum}, clock)
        bandwidth = _ballast(device).nbytes / times.pop("sum")
        floor = round(copies[0].nbytes / bandwidth, 4)
        yield Result(case, estimator, times | {"floor": floor}, round(bandwidth / 1000, 1))


def _score_next(
    scorer: Scorer,
    rotation: Iterator[tuple[Tensor, ...]],
    alpha: Tensor,
    estimator: str,
    options: dict[str, Any],
) -> Sequence[Tensor]:
    return scorer(*next(rotation), alpha, estimator, **options)


def _scorers(case: Case, shape: torch.Size) -> dict[str, Scorer]:
    fits = case.rows <= textbook.slice_rows(shape)
    scorers: dict[str, Scorer] = {
        "kernel": ops.score,
        "eager": textbook.score if fits else textbook.score_in_slices,
    }
    if case.compiled:
        torch.compiler.reset()
        scorers["compiled"] = torch.compile(textbook.score, fullgraph=True, dynamic=False)
    return scorers


def _copies_of_input(case: Case, device: str) -> Tensor:
    """[copy, mean or log-variance, K, B, D]"""
    torch.manual_seed(0)
    drawn = case.spread * torch.randn(
        2, case.members, min(case.rows, DISTINCT_ROWS), case.channels, device=device
    )
    inputs = drawn.to(getattr(torch, case.dtype))[
        :, :, torch.arange(case.rows, device=device) % DISTINCT_ROWS
    ]
    count = min(MAX_COPIES, math.ceil(ROTATION_BYTES / inputs.nbytes))
    return inputs.expand(count, *inputs.shape).contiguous()


def _weights(case: Case, device: str) -> Tensor | None:
    """Like the noise filter's, which are mostly 1. None is 0, which would spare the kernel work."""
    if not case.weighted:
        return None
    weights = torch.ones(case.channels, device=device)
    weights[::10] = 0.5
    return weights
