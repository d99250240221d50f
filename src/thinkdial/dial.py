"""The one argument that puts a budget into transformers' `generate`."""

import inspect
from typing import Any

lazy from torch import Tensor

from thinkdial.reply import Reply
lazy from thinkdial.borrowing import Borrower


class Dial:
    """`model.generate(**inputs, custom_generate=Dial(budget=400))`.

    It takes the options of `ask` that do not shape the prompt, and `pack` and `markers`. `model`
    names the hub id or folder of the tokenizer, if that is not where the model came from.
    """

    def __init__(self, **options: Any) -> None:
        self._borrower = Borrower(options)
        self.replies: list[Reply] = []
        """The records of the last call, one for each row."""

    def __call__(self, model: Any, input_ids: Tensor, **model_kwargs: Any) -> Any:
        # transformers starts the streamer but does not pass it on, which would leave it waiting.
        streamer = inspect.stack(0)[1].frame.f_locals.get("streamer")
        try:
            self.replies, out = self._borrower.generate(model, input_ids, streamer, **model_kwargs)
        finally:
            if streamer:
                streamer.end()
        return out
