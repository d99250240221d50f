"""SAE-Scaling's table 1: does a steered turn use its strategy more than an unsteered one?"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import sentence_bleu

from thinkdial.api import Model
from thinkdial.evals.ledger import Ledger
from thinkdial.evals.problems import OnFault, Problem
from thinkdial.judge.judge import Judge
from thinkdial.methods.loops import repeats
from thinkdial.options import AskOptions, EvalOptions

# The judged text is this long, less what a clean close takes back.
TURN_TOKENS = 160


class SteeringTest:
    """Thinking is greedy, so that steering is the only difference between two turns."""

    def __init__(
        self,
        model: Model,
        like: AskOptions,
        options: EvalOptions,
        open_ledger: Callable[[dict[str, Any]], Ledger],
    ) -> None:
        found = model.pack.steering
        self._model, self._keeps_text = model, not options.no_text
        self._judge = Judge(found.strategies, options, model.driver)
        tokens = like.turn_tokens or TURN_TOKENS
        fixed = {"extend": 1, "turn_tokens": tokens, "temperature": 0, "max_answer_tokens": 1}
        fixed |= {"budget": like.limit + tokens} if like.limit else {}
        self._plain = like.model_copy(update=fixed | {"strategy": "wait"})
        self._steered = []
        for name in dict.fromkeys(feature.strategy for feature in found.features):
            for kind in options.steering_test:
                steered = self._plain.model_copy(update={"strategy": name, "steering": kind})
                test = {"method": "steering", "after": like.chosen_method, "steering": kind}
                made_with = model.made_with(steered) | test | {"judge": self._judge.name}
                self._steered.append((steered, open_ledger(made_with)))

    def run(self, problems: Sequence[Problem], on_fault: OnFault) -> None:
        size = self._model.options.batch_size
        for start in range(0, len(problems), size):
            pairs = list(self._pairs(problems[start : start + size], on_fault))
            asked = [(str(options.strategy), text) for _, options, _, *two in pairs for text in two]
            counts = map(len, self._judge.matches(asked))
            for problem, _, ledger, plain, steered in pairs:
                fields = {"before": next(counts), "after": next(counts), **_compare(plain, steered)}
                fields["success"] = fields["after"] > fields["before"]
                texts = {"unsteered": plain, "thinking": steered} if self._keeps_text else {}
                ledger.add(problem, 0, fields | texts)

    def _pairs(
        self, problems: Sequence[Problem], on_fault: OnFault
    ) -> Iterator[tuple[Problem, AskOptions, Ledger, str, str]]:
        lacking = {p.id: [s for s in self._steered if s[1].lacks(p, 0)] for p in problems}
        requests = (
            ((problem.id, options), problem.question, options)
            for problem in problems
            if lacking[problem.id]
            for options in (self._plain, *(options for options, _ in lacking[problem.id]))
        )
        texts = {}
        for label, reply in self._model.as_completed(requests):
            if isinstance(reply, Exception):
                on_fault(f"problem {label[0]}: {reply}")
            elif reply.turns:  # Thinking that loops gets none.
                texts[label] = reply.turns[0]["text"]
        for problem in problems:
            for options, ledger in lacking[problem.id]:
                if (problem.id, options) in texts and (problem.id, self._plain) in texts:
                    two = texts[problem.id, self._plain], texts[problem.id, options]
                    yield problem, options, ledger, *two


def _compare(plain: str, steered: str) -> dict[str, Any]:
    return {
        "bleu": round(sentence_bleu(steered, [plain]).score / 100, 4),
        "rouge": round(RougeScorer(["rougeL"]).score(plain, steered)["rougeL"].fmeasure, 4),
        "repeats": repeats(steered),
    }
