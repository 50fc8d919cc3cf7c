"""Loads the native module, or says how to build it."""

try:
    import _cig_kernels as kernels
except ModuleNotFoundError as error:
    raise ImportError(
        "cig-robot's native module is not built: run `pip install .` in the checkout"
    ) from error

__all__ = ["kernels"]
