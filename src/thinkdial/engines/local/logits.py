"""One step's logits. They stay on their device until a request needs more than the best few."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from thinkdial.sampling import Weighted

SHORTLIST = {"cpu": 0, "mps": 0, "cuda": 256}


class Logits:
    def __init__(self, values: Tensor) -> None:
        """`values` is [rows, vocabulary]."""
        self._values = values
        self._rows: dict[int, NDArray[np.float32]] = {}
        self._count = min(SHORTLIST[values.device.type], values.shape[1])
        if self._count:
            # In the order of the ids, so that ties fall as they do in a whole row.
            tokens = values.topk(self._count, sorted=False).indices.sort().values
            self._best = values.gather(1, tokens).float().cpu().numpy()
            self._tokens = tokens.cpu().numpy()
            self._depths = np.ptp(self._best, axis=1)
        else:
            self._rows = dict(enumerate(values.float().cpu().numpy()))

    def whole(self, row: int) -> NDArray[np.float32]:
        """The caller may change it."""
        if row not in self._rows:
            self._rows[row] = self._values[row].to("cpu", copy=True).float().numpy()
        return self._rows[row]

    def shortlist(self, row: int, reach: float) -> Weighted | None:
        """None unless it has every token within `reach` nats of the best."""
        if row not in self._rows and self._depths[row] > reach:
            return self._tokens[row], self._best[row]
        return None
