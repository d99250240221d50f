"""Stage 1: the features whose top tokens, by the logit lens, are a strategy's keywords."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from thinkdial.chat.format import ThinkingFormat
from thinkdial.fit.steering.lens import ROWS, Lens
from thinkdial.pack.features import Feature

# The paper's rule: this many keywords among a feature's top tokens, each above this logit.
TOP_TOKENS, LEAST_KEYWORDS, LEAST_LOGIT = 10, 2, 0.1
KEPT_TOKENS, SIFTING_TOKENS = 256, 4096


class Recall:
    def __init__(self, directions: Tensor, lens: Lens, form: ThinkingFormat) -> None:
        self._directions, self._lens = directions, lens
        ids = [[token] for token in range(min(len(form.tokenizer), lens.vocabulary))]
        self._texts = form.tokenizer.backend_tokenizer.decode_batch(ids, skip_special_tokens=False)
        self._spellings = defaultdict(list)
        for token, text in enumerate(self._texts):
            self._spellings[text.strip().casefold()].append(token)
        # A keyword that is not on top even among these tokens is not worth the whole vocabulary.
        some = torch.arange(min(SIFTING_TOKENS, lens.vocabulary))
        tops = (
            lens.logits(rows, some).topk(TOP_TOKENS + 1).values for rows in directions.split(ROWS)
        )
        self._bars = torch.cat([top[:, -1:] for top in tops]).clamp(min=LEAST_LOGIT)

    def tokens_of(self, keywords: Sequence[str]) -> Tensor:
        return torch.tensor(
            [t for word in keywords for t in self._spellings[word]], dtype=torch.long
        )

    def candidates(self, strategy: str, keywords: Sequence[str]) -> list[Feature]:
        """Best first. Those with one keyword follow the paper's, for a search that must widen."""
        wanted = self.tokens_of(keywords)
        lifting = (self._lens.logits(self._directions, wanted) > self._bars).any(1).nonzero()[:, 0]
        found = []
        tops = self._lens.top(self._directions[lifting], KEPT_TOKENS)
        for index, (logits, tokens) in zip(lifting.tolist(), tops, strict=True):
            hits = (torch.isin(tokens, wanted) & (logits > LEAST_LOGIT))[:TOP_TOKENS]
            if hits.any():
                facts = {
                    "top_tokens": [
                        self._texts[t] for t in tokens[:TOP_TOKENS] if t < len(self._texts)
                    ],
                    "keywords": int(hits.sum()),
                    "keyword_logits": round(float(logits[:TOP_TOKENS][hits].sum()), 3),
                    "strengths": {},
                }
                arrays = self._directions[index], tokens, self._lens.lift(logits)
                direction, top, lifts = (array.numpy().copy() for array in arrays)
                found.append(Feature(strategy, index, direction, top, lifts, facts))
        return sorted(found, key=lambda f: (not is_recalled(f), -f.facts["keyword_logits"]))

    def boost(self, strategy: str, keywords: Sequence[str]) -> Feature:
        """The paper's baseline, whose strength is in logits."""
        tokens = self.tokens_of(keywords).numpy()
        lifts = np.ones(len(tokens), np.float32)
        return Feature(strategy, None, None, tokens, lifts, {"strengths": {}})


def is_recalled(feature: Feature) -> bool:
    return bool(feature.facts["keywords"] >= LEAST_KEYWORDS)
