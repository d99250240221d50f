"""OpenMP's workers, which PyTorch and Numba keep for each thread that has computed with them."""

import ctypes
import sys

import torch  # noqa: F401  # It loads OpenMP.

_SOFT_PAUSE = 1
_pause = None
if sys.platform == "linux":
    _pause = getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)


def dismiss_workers() -> None:
    """End this thread's workers, for when another thread computes next. They return when needed.

    With more workers than cores, even idle ones, GNU's OpenMP has them all sleep between kernels.
    """
    if _pause:
        _pause(_SOFT_PAUSE)
