"""The mean and scatter matrix of rows: one native pass on a CPU, and its plain PyTorch twin elsewhere."""

import torch
from torch import Tensor

from cig_robot.ops import selection, threads
from cig_robot.ops.extension import kernels


def scatter(rows: Tensor, valid: Tensor, diagonal: bool = False) -> tuple[Tensor, Tensor]:
    """Of the valid ones of finite `[rows, ..., width]`: the mean, and the sum of the centred outer products.

    Both are float64. The kernel multiplies in float32, so pass float64 for more than six digits.
    With `diagonal`, the matrix is only its diagonal.
    """
    fits = valid.is_cpu and valid.dtype == torch.bool and valid.shape == rows.shape[:1]
    if diagonal or not (selection.addressable(rows) and fits and rows.ndim > 1 and rows.numel()):
        return reference(rows, valid, diagonal)
    rows, valid, width = rows.contiguous(), valid.contiguous(), rows.shape[-1]
    mean = rows.new_zeros(rows.shape[1:], dtype=torch.float64)
    matrix = mean.new_zeros(*mean.shape, width)
    addresses = (tensor.data_ptr() for tensor in (rows, valid, mean, matrix))
    blocks = mean.numel() // width
    kernels.scatter(len(rows), blocks, width, *addresses, selection.cpu_kernel(), threads.available())
    return mean, matrix


def reference(rows: Tensor, valid: Tensor, diagonal: bool = False) -> tuple[Tensor, Tensor]:
    rows, weights = rows.to(torch.float64, copy=True), valid.double()
    mean = torch.tensordot(weights, rows, 1) / weights.sum().clamp(min=1)
    rows -= mean
    if diagonal:
        return mean, torch.tensordot(weights, rows.square_(), 1)
    rows *= weights.view(-1, *[1] * mean.ndim)
    return mean, torch.einsum("n...i,n...j->...ij", rows, rows)
