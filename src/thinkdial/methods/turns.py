"""SAE-Scaling's algorithm 2: when the thinking stops, add turns that are steered to a strategy."""

import random
from collections.abc import Generator
from typing import Any

from thinkdial.chat.trace import Kind, Phase
from thinkdial.errors import OptionError
from thinkdial.methods import closing, steering
from thinkdial.methods.draft import Draft
from thinkdial.methods.frame import Block
from thinkdial.options import LEAST_TURN, PICKERS, AskOptions
from thinkdial.pack.features import Feature, Steering
from thinkdial.program import Generate, Instruction, Peek, Program, Rewind


class Turns:
    def __init__(self, draft: Draft, found: Steering | None, has_states: bool) -> None:
        """Without features, the turns are not steered."""
        options = self._options = draft.options
        self._steering = found
        self._features = _features(found, options) if found else []
        self._routes = has_states and options.strategy in (None, "routed")
        if options.strategy == "routed" and not has_states:
            raise OptionError(
                "strategy routed reads hidden states, which this engine does not show; name a "
                "strategy, or none for the feature that corrects most"
            )

    def __call__(self, draft: Draft) -> Program:
        while (len(draft.turns) < self._options.turns or self._lack(draft)) and can_reopen(draft):
            draft.turns_to_come = max(draft.turns_to_come - 1, 0)
            if draft.thinking_room < LEAST_TURN:
                break
            yield from self.add_one(draft)
            if not draft.turns[-1]["text"]:
                break
        draft.turns_to_come = 0

    def add_one(self, draft: Draft) -> Program:
        trace = draft.trace
        yield Rewind(trace.thinking_end)
        draft.ended, draft.cut_at, draft.settled_answer = "natural", None, None
        feature, start = (yield from self._pick(draft)), len(trace)
        strategy, index = (feature.strategy, feature.index) if feature else ("wait", None)
        draft.mark(strategy)
        is_last = not draft.kept and self._lack(draft) <= (self._options.turn_tokens or 2**62)
        block = Block(draft, closing.HAND_OVER * is_last, self._options.turn_tokens)
        yield from block.run(self._think(draft, feature))
        text = trace.thinking_text(start, draft.cut_at)
        draft.turns.append({"strategy": strategy, "feature": index, "text": text})

    def _lack(self, draft: Draft) -> int:
        return max(self._options.min_thinking - draft.trace.thinking_tokens, 0)

    def _pick(self, draft: Draft) -> Generator[Instruction, Any, Feature | None]:
        if self._steering is None:
            return None
        if self._options.strategy == "random":
            dice = random.Random(f"{draft.seed} {draft.request} {len(draft.turns)}")
            return dice.choice(self._features)
        if not self._routes:
            merit = "effect" if self._options.strategy else "correction"
            return max(self._features, key=lambda feature: feature.facts.get(merit, 0))
        return self._steering.route((yield Peek()).state([-1])[0], self._features)

    def _think(self, draft: Draft, feature: Feature | None) -> Program:
        options = self._options
        yield from steering.open_turn(draft.trace)
        if feature and options.steer_strength:
            kind, count = options.steering, options.steer_tokens
            strength = options.steer_strength * feature.facts["strengths"][kind]
            yield from steering.steer(draft.trace, feature, kind, strength, count)
        yield Generate(draft.room)


def can_reopen(draft: Draft) -> bool:
    trace = draft.trace
    is_before_answer = Kind.THINKING in trace.kinds and trace.phase is not Phase.ANSWERING
    return is_before_answer and draft.ended != "loop"


def _features(found: Steering, options: AskOptions) -> list[Feature]:
    """Those that a turn may be steered by."""
    features = found.boosts if options.steering == "keywords" else found.best(options.features_kept)
    if options.strategy in (None, *PICKERS):
        return features
    if named := [feature for feature in features if feature.strategy == options.strategy]:
        return named
    known = ", ".join(dict.fromkeys([*PICKERS, *(feature.strategy for feature in features)]))
    raise OptionError(f"strategy: the pack has no feature for {options.strategy!r}; use {known}")
