"""Gives the cores to the 8-bit kernels for the length of a forward pass."""

import numba
import torch

from thinkdial.engines.local.batch import Batch
from thinkdial.engines.local.int8.panel import ROWS
from thinkdial.engines.local.int8.tile import FEW_ROWS
from thinkdial.engines.local.runner import Output, Runner


class Int8Runner(Runner):
    free_rows = FEW_ROWS or ROWS

    def run(self, batch: Batch, rows: list[int]) -> Output:
        """PyTorch and Numba each have a pool of threads, which would spin against the other."""
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        torch.set_num_threads(1)
        try:
            return super().run(batch, rows)
        finally:
            torch.set_num_threads(threads)
