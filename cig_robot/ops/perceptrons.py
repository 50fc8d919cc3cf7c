"""Ensembles of multi-layer perceptrons: one native pass on a CPU, and its plain PyTorch twin elsewhere."""

import functools
import itertools
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from cig_robot.ops import selection, threads
from cig_robot.ops.extension import kernels

# Beyond this the weights outgrow a core's cache, and torch's blocked products are faster.
MAX_NATIVE_WEIGHTS = 2**18
# Its narrow vectors cannot match the products that torch has for such processors.
SLOW_KERNEL = "baseline"


class Layout(NamedTuple):
    """`widths` runs from the inputs to the outputs. Only the first `shaping` outputs train hidden layers."""

    widths: tuple[int, ...]
    shaping: int

    def sizes(self) -> list[int]:
        return [(inputs + 1) * outputs for inputs, outputs in itertools.pairwise(self.widths)]

    @functools.cache  # noqa: B019 (a layout is a few numbers)
    def size(self) -> int:
        return sum(self.sizes())

    def layers(self, weights: Tensor) -> list[tuple[Tensor, ...]]:
        """Each layer's `[members, inputs, outputs]` weight and `[members, 1, outputs]` bias, as views."""
        pieces = zip(weights.split(self.sizes(), 1), self.widths[:-1], strict=True)
        return [piece.unflatten(1, (inputs + 1, -1)).split([inputs, 1], 1) for piece, inputs in pieces]


def perceptrons(x: Tensor, weights: Tensor, layout: Layout) -> Tensor:
    """`[members, rows, inputs]`, or `[rows, inputs]` for all members alike, to `[members, rows, outputs]`."""
    if not _suits_kernel(x, weights, layout):
        return reference(x, weights, layout)
    native = _native(layout, selection.cpu_kernel())
    if torch.is_grad_enabled() and (weights.requires_grad or x.requires_grad):
        return _Differentiable.apply(x, weights, native, layout)
    return _forward(x, weights, native, layout, kept=0)


def reference(x: Tensor, weights: Tensor, layout: Layout) -> Tensor:
    *hidden, (weight, bias) = layout.layers(weights)
    x = x.expand(len(weights), -1, -1)
    for hidden_weight, hidden_bias in hidden:
        x = torch.baddbmm(hidden_bias, x, hidden_weight).relu_()
    if layout.shaping == layout.widths[-1] or not x.requires_grad:
        return torch.baddbmm(bias, x, weight)
    shaping, following = weight.tensor_split([layout.shaping], -1)
    return torch.cat([x @ shaping, x.detach() @ following], -1) + bias


def _suits_kernel(x: Tensor, weights: Tensor, layout: Layout) -> bool:
    """The kernel trusts addresses, so a wrong shape goes to the reference, which says what is wrong."""
    return (
        selection.addressable(x, weights)
        and selection.cpu_kernel() != SLOW_KERNEL
        and weights.shape[1:] == (size := layout.size(),)
        and size <= MAX_NATIVE_WEIGHTS
        and weights.is_contiguous()
        and x.ndim > 1
        and x.shape[:-2] in ((), weights.shape[:1])
        and x.shape[-1] == layout.widths[0]
        and x.numel() > 0
    )


@functools.cache
def _native(layout: Layout, kernel: str) -> Any:
    return kernels.Perceptrons(*layout, kernel)


def _forward(x: Tensor, weights: Tensor, native: Any, layout: Layout, kept: int) -> Tensor:
    x, members, rows = x.contiguous(), weights.shape[0], x.shape[-2]
    out = x.new_empty(members, rows, layout.widths[-1])
    batch = members, rows, weights.data_ptr(), kept
    native.forward(batch, x.data_ptr(), x.ndim == 2, out.data_ptr(), threads.available())
    return out


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, native: Any, layout: Layout) -> Tensor:
        kept = x.new_empty(weights.shape[0], native.kept_size(x.shape[-2]))
        ctx.save_for_backward(weights, kept)
        ctx.native, ctx.inputs = native, x.shape[-1]
        return _forward(x, weights, native, layout, kept.data_ptr())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (weights, kept), of_outputs = ctx.saved_tensors, of_outputs.contiguous()
        (members, rows, _), pool = of_outputs.shape, threads.available()
        parts = ctx.native.parts(rows, pool[0])
        of_weights = weights.new_empty(parts, *weights.shape)
        # Autograd sums this over the members if they shared their inputs.
        of_inputs = weights.new_empty(members, rows, ctx.inputs) if ctx.needs_input_grad[0] else None
        ctx.native.backward(
            (members, rows, weights.data_ptr(), kept.data_ptr()),
            of_outputs.data_ptr(),
            of_weights.data_ptr(),
            0 if of_inputs is None else of_inputs.data_ptr(),
            pool,
        )
        return of_inputs, of_weights[0] if parts == 1 else of_weights.sum(0), None, None
