"""Lends torch's own OpenMP threads to the CPU kernels.

A second pool would compete with torch's workers, which spin between operations. The native module therefore
links no OpenMP, and is handed the entry point of whichever runtime torch loaded.
"""

import ctypes
import os

import torch


def _find_run_parallel() -> int:
    """The address of GOMP_parallel, which the GNU, LLVM and Intel runtimes export, or 0."""
    function = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return 0 if function is None else ctypes.cast(function, ctypes.c_void_p).value or 0


_run_parallel = _find_run_parallel()


def _forget_pool() -> None:
    # A forked child has none of the workers, and GNU OpenMP would wait for them for ever.
    global _run_parallel
    _run_parallel = 0


os.register_at_fork(after_in_child=_forget_pool)


def available() -> tuple[int, int]:
    """How many threads a kernel may use now, and the address of the function that runs them."""
    return (torch.get_num_threads() if _run_parallel else 1), _run_parallel
