"""The one style of progress bar."""

from typing import Any

from tqdm import tqdm


class SlowWorkBar(tqdm):  # type: ignore[misc]
    """Appears only on a terminal, once the work has lasted two seconds. `update(0)` redraws it."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        style = {"disable": None, "delay": 2, "smoothing": 0, "miniters": 0}
        super().__init__(*args, **settings | style)
