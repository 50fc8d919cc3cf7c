"""Shapes, strides, dtypes and the edges of memory."""

import ctypes
import mmap

import pytest
import torch

from cig_robot import ops
from cig_robot.ops import native


def draw(*shape, dtype=torch.float32):
    return (0.3 * torch.randn(shape)).to(dtype)


@pytest.mark.parametrize("members", [5, 3])
def test_every_tail_and_geometry(kernel, members):
    for channels in [1, 2, 3, 4, 7, 8, 12, 15, 16, 17, 31, 32, 33, 48, 65, 130, 161]:
        for rows in [1, 70]:
            shape = (members, rows, channels)
            per_row = {"competence": torch.rand(rows), "extra_novelty": torch.rand(rows)}
            kernel.check(draw(*shape), draw(*shape), 1.4 * channels, "moment", **per_row)


@pytest.mark.parametrize("batch", [(), (0,), (2, 0), (2, 3), (2, 1, 3)])
def test_batch_shapes(kernel, batch):
    per_row = {"competence": torch.rand(batch), "extra_novelty": torch.rand(batch)}
    found = kernel.check(draw(4, *batch, 6), draw(4, *batch, 6), 8.0, "kl", **per_row)
    assert found.reward.shape == batch


VIEWS = {
    "halves of one output": lambda draw: draw(5, 6, 16).chunk(2, -1),
    "odd halves": lambda draw: draw(5, 6, 14).chunk(2, -1),
    "unaligned start": lambda draw: (draw(5, 6, 12)[..., 1:9], draw(5, 6, 8)),
    "unaligned rows": lambda draw: (draw(5, 6, 8), draw(5, 8, 9)[:, :6, :8]),
    "unaligned members": lambda draw: (draw(5, 49)[:, :48].view(5, 6, 8), draw(5, 6, 8)),
    "short aligned rows": lambda draw: (draw(5, 6, 8)[..., :7], draw(5, 6, 8)[..., :7]),
    "members inside rows": lambda draw: (draw(6, 12, 4).transpose(0, 1), draw(12, 6, 4)),
    "broadcast": lambda draw: (draw(7, 6, 8), draw(1, 1, 8).expand(7, 6, 8)),
    "every other row": lambda draw: (draw(5, 2, 6, 8)[:, :, ::2], draw(5, 2, 3, 8)),
}
COPIED = {
    "interleaved": lambda draw: draw(5, 6, 8, 2).unbind(-1),
    "one variance for all channels": lambda draw: (draw(5, 6, 8), draw(5, 6, 1).expand(5, 6, 8)),
    "transposed batch": lambda draw: (draw(5, 3, 2, 8).transpose(1, 2), draw(5, 2, 3, 8)),
}


@pytest.mark.parametrize("dtype", native.CUDA_DTYPES, ids=str)
def test_strides_and_dtypes(kernel, estimator, dtype):
    if dtype == torch.float16 and "cuda" not in kernel.name:
        with pytest.raises(TypeError, match="float16"):
            kernel.score(draw(5, 2, 3, dtype=dtype), draw(5, 2, 3, dtype=dtype), 0.0, estimator)
        return
    for make in (VIEWS | COPIED).values():
        kernel.check(*make(lambda *shape: draw(*shape, dtype=dtype)), 11.0, estimator, resolution=0.1)


@pytest.mark.parametrize("dtype", native.CPU_DTYPES, ids=str)
def test_whole_blocks_of_strided_rows(kernel, dtype):
    for members, channels in [(5, 7), (32, 21)]:  # The second takes several tiles.
        mean = draw(33, members, channels + 2, dtype=dtype).transpose(0, 1)[..., 1:-1]
        log_var = draw(members, 66, channels, dtype=dtype)[:, ::2]
        kernel.check(mean, log_var, 1.4 * channels, "moment", competence=torch.rand(33))


@pytest.mark.parametrize("layout", VIEWS)
def test_views_are_not_copied(layout, monkeypatch):
    problems = []
    monkeypatch.setattr(native, "_launch", lambda problem, device_index: problems.append(problem))
    mean, log_var = VIEWS[layout](draw)
    ops.score(mean, log_var, 0.0)
    assert (problems[0][0], problems[0][3]) == (mean.data_ptr(), log_var.data_ptr())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64], ids=str)
def test_options_of_any_dtype_and_stride(kernel, dtype):
    weights, competence = (3 * torch.rand(12)).to(dtype)[::2], (3 * torch.rand(3, 2)).to(dtype).T
    alpha = torch.tensor([0, 9.3]).to(dtype)[1]
    options = {"weights": weights, "competence": competence, "extra_novelty": competence.T.flip(0).T}
    kernel.check(draw(5, 2, 3, 6), draw(5, 2, 3, 6), alpha, "moment", **options)


def before_a_guard_page(tensor):
    """A copy whose last byte is the last that may be read."""
    memory = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    page = torch.frombuffer(memory, dtype=tensor.dtype, count=mmap.PAGESIZE // tensor.itemsize)
    guard = ctypes.c_void_p(page.data_ptr() + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return page[-tensor.numel() :].view(tensor.shape).copy_(tensor)


@pytest.mark.parametrize("dtype", native.CPU_DTYPES, ids=str)
def test_nothing_is_read_past_the_end(kernel, dtype):
    for members, rows, channels in [(5, 3, 1), (5, 3, 7), (3, 3, 33), (3, 32, 7), (3, 32, 8)]:
        mean, log_var = (before_a_guard_page(draw(members, rows, channels, dtype=dtype)) for _ in range(2))
        sizes = {"weights": channels, "competence": rows, "extra_novelty": rows}
        options = {name: before_a_guard_page(torch.rand(size)) for name, size in sizes.items()}
        for last_row in (0, 60):  # 60 sends it through the double-precision pass too.
            log_var[0, -1, 0] = last_row
            kernel.check(mean, log_var, 0.0, "moment", **options)


@pytest.mark.parametrize("strides", [(2**31 + 8, 16, 1), (16, 2**31 + 8, 1)])
def test_offsets_beyond_32_bits(kernel, strides):
    size = 2**31 + 64
    if kernel.device == "cuda":
        memory = torch.empty(size, dtype=torch.bfloat16, device="cuda")
    else:  # Pages that are never touched cost nothing.
        memory = torch.frombuffer(mmap.mmap(-1, 2 * size), dtype=torch.bfloat16)
    values = draw(2, 2, 16, dtype=torch.bfloat16)
    far_apart = memory.as_strided(values.shape, strides).copy_(values)
    found = ops.score(*far_apart.chunk(2, -1), 11.0, "kl")
    expected = kernel.check(*values.chunk(2, -1), 11.0, "kl")
    assert torch.equal(torch.stack(found).cpu(), torch.stack(expected))
