"""Work out a function of rows once for each distinct row."""

from collections.abc import Callable

import torch
from torch import Tensor

# Keys are worked out this many values at a time, since a rollout of pixels is large in float64.
_KEY_VALUES = 2**20


def on_distinct_rows(function: Callable[..., tuple[Tensor, ...]], *inputs: Tensor) -> tuple[Tensor, ...]:
    """`function(*inputs)`, where each row of the `[rows]` or `[rows, columns]` inputs is treated alone.

    One step's end is the next one's start, and small worlds repeat themselves. Only a CPU makes use
    of that: any other device would have to wait for the number of distinct rows.
    """
    if not inputs[0].is_cpu:
        return function(*inputs)
    rows = torch.column_stack(inputs) if inputs[1:] else inputs[0]
    # No whole-number mix of these weights is zero, so rows share a key only if they differ by rounding.
    weights = torch.arange(1, rows.shape[1] + 1, dtype=torch.float64).sin()
    keys = torch.cat([piece.double() @ weights for piece in rows.split(1 + _KEY_VALUES // len(weights))])
    distinct, kind = keys.unique(return_inverse=True)
    examples = kind.new_empty(len(distinct)).scatter_reduce_(
        0, kind, torch.arange(len(rows)), "amin", include_self=False
    )
    results = function(*(part.index_select(0, examples) for part in inputs))
    return tuple(result.index_select(0, kind) for result in results)
