"""The train stage: from a trace store to a pack, scored on problems that training did not see."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from thinkdial.errors import PackError
from thinkdial.fit import scores
from thinkdial.fit.examples import UNKNOWN, Batch, Examples
from thinkdial.fit.parts import RECIPES, TEXT_RECIPES, new_part
from thinkdial.fit.store import TraceStore
from thinkdial.fit.training import Measure, Trainer
from thinkdial.intervals import mean_interval
from thinkdial.options import FitOptions
from thinkdial.pack.gamma import Gamma
from thinkdial.pack.pack import Pack

# One problem in this many is held out, and another validates; but never more than the most.
ONE_IN = 6
MOST_SET_ASIDE = 500


class Split(NamedTuple):
    training: Examples
    validation: Examples
    held_out: Examples
    everything: Examples

    @classmethod
    def of(cls, examples: Examples, by_source: bool = False) -> Split:
        """Problems are numbered in the order of their hashes, so this is a random split."""
        fold = examples.labels["problem"] % max(ONE_IN, examples.problems // MOST_SET_ASIDE)
        free = _is_free(examples)
        masks = [fold >= 2, free & (fold == 1), free & (fold == 0)]
        if by_source:
            apart = examples.labels["apart"]
            masks = [masks[0] & ~apart, masks[1] & ~apart, masks[2] & apart]
        return cls(*map(examples.where, masks), examples)  # type: ignore[call-arg]


def _is_free(examples: Examples) -> Tensor:
    """Only the model's own way of thinking is scored: the other styles are too easy to tell."""
    return ~(examples.labels["augmented"] | examples.labels["brisk"])


def _gammas(predictor: nn.Module, batch: Batch) -> Tensor:
    return torch.cat(predictor(batch["states"], batch["next_tokens"][:, None]), dim=1)


def _length_loss(predictor: nn.Module, batch: Batch) -> Tensor:
    return -scores.log_likelihoods(Gamma(*_gammas(predictor, batch).T), batch)


def _log_odds(readiness: nn.Module, batch: Batch) -> Tensor:
    return readiness(batch["states"])


def _readiness_loss(readiness: nn.Module, batch: Batch) -> Tensor:
    odds = _log_odds(readiness, batch)
    return binary_cross_entropy_with_logits(odds, batch["reached"].float(), reduction="none")


class TrainStage:
    """Each part is tuned on validation problems, scored on held-out ones, then refitted on all."""

    def __init__(
        self,
        store: TraceStore,
        examples: Examples,
        kind: str,
        options: FitOptions,
        trainer: Trainer,
    ) -> None:
        self._store, self._options, self._trainer = store, options, trainer
        self._header, self._examples, self._kind = store.header(), examples, kind

    def run(self) -> Pack:
        labels = self._examples.labels
        # The closer's length is known, not predicted.
        unknown = self._examples.where(labels["censored"] | (labels["remaining"] > 1))
        lengths = Split.of(unknown, by_source=bool(self._options.hold_out))
        if not all(map(len, lengths)):
            raise PackError(
                f"{self._store.folder} has thinking on {self._examples.problems} problems, too few "
                f"to hold some out; collect at least {ONE_IN}, and hundreds for a useful pack"
            )
        predictor, held_out = self._fit_predictor(lengths)
        probes = Split.of(self._examples.where(labels["reached"] != UNKNOWN))
        readiness = None
        if all(map(len, probes)):
            readiness, held_out["readiness"] = self._fit_readiness(probes)
        manifest = {
            "model": self._header["model"],
            "data": self._describe_data(),
            "held_out": held_out,
        }
        return Pack(predictor, readiness, manifest)

    def _train(
        self,
        kind: str,
        examples: Examples,
        epochs: int | None,
        judge: Callable[[Any], float] | None,
    ) -> tuple[Any, int]:
        torch.manual_seed(self._options.seed)
        part = new_part(kind, self._header["model"], examples)
        loss: Measure = _readiness_loss
        if kind != "readiness":
            loss, examples = _length_loss, examples.stressing_starts()
        recipe = (TEXT_RECIPES if examples.reads_text else RECIPES)[kind]
        recipe = replace(recipe, epochs=epochs or recipe.epochs)
        return part, self._trainer.train(part, loss, examples, recipe, judge)

    def _refit(self, part: Any, split: Split, epochs: int) -> Any:
        """In a large store the problems set aside are too few to be worth another pass."""
        if len(split.training) > 0.95 * len(split.everything):
            return part
        return self._train(part.config.kind, split.everything, epochs, None)[0]

    def _predict(self, predictor: nn.Module, examples: Examples) -> Gamma:
        return Gamma(*self._trainer.measure(predictor, _gammas, examples).double().T)

    def _tuned_predictor(self, kind: str, split: Split) -> tuple[Any, int]:
        labels = split.validation.labels

        def calibrated_loss(predictor: nn.Module) -> float:
            predicted = self._predict(predictor, split.validation)
            sharpened = predicted.sharpened(scores.best_sharpness(predicted, labels))
            return -float(scores.log_likelihoods(sharpened, labels).mean())

        predictor, epochs = self._train(kind, split.training, self._options.epochs, calibrated_loss)
        # A rival is only scored by likelihood, so it gets the spread that is best for that.
        is_rival = kind != self._kind
        calibrate = scores.best_sharpness if is_rival else scores.covering_sharpness
        predictor.sharpness.fill_(calibrate(self._predict(predictor, split.validation), labels))
        return predictor, epochs

    def _fit_predictor(self, split: Split) -> tuple[Any, dict[str, Any]]:
        kind, labels = self._kind, split.held_out.labels
        predictor, epochs = self._tuned_predictor(kind, split)
        free = split.training.where(_is_free(split.training))
        predicted = {
            kind: self._predict(predictor, split.held_out),
            "position": scores.position_baseline(free.labels, labels),
        }
        if kind != "linear":
            predicted["linear"] = self._predict(
                self._tuned_predictor("linear", split)[0], split.held_out
            )
        likelihoods = {name: scores.log_likelihoods(p, labels) for name, p in predicted.items()}
        held_out = {
            "problems": len(labels["problem"].unique()),
            "positions": len(split.held_out),
            "log_likelihood": {name: round(float(v.mean()), 4) for name, v in likelihoods.items()},
            "gain_over": {
                name: mean_interval(likelihoods[kind] - values, labels["problem"]).to_dict()
                for name, values in likelihoods.items()
                if name != kind
            },
            "coverage_of_80_percent_interval": round(scores.coverage(predicted[kind], labels), 4),
        }
        if self._options.hold_out:
            held_out["source"] = Path(self._options.hold_out).name
        final = self._refit(predictor, split, epochs)
        final.sharpness.copy_(predictor.sharpness)
        return final, held_out

    def _fit_readiness(self, split: Split) -> tuple[Any, dict[str, Any]]:
        def loss(readiness: nn.Module) -> float:
            return float(self._trainer.measure(readiness, _readiness_loss, split.validation).mean())

        readiness, epochs = self._train("readiness", split.training, None, loss)
        odds = self._trainer.measure(readiness, _log_odds, split.held_out)
        auc = scores.area_under_curve(odds, split.held_out.labels["reached"])
        return self._refit(readiness, split, epochs), {"positions": len(odds), "auc": auc}

    def _describe_data(self) -> dict[str, Any]:
        totals: Counter[str] = Counter()
        sources: Counter[str] = Counter()
        caps: Counter[int] = Counter()
        for key in self._store.keys():  # noqa: SIM118
            facts, _ = self._store.read(key)
            sources[facts["source"]] += 1
            caps[facts["budget"]] += 1
            totals.update(
                traces=1,
                generated=int(facts["generated"]),
                brisk=int(facts["brisk"]),
                cut_off=int(facts["ended"] in ("forced", "loop")),
                thinking_tokens=facts["thinking_tokens"],
                probes=len(facts["probes"]),
            )
        augmented = self._examples.labels["augmented"]
        totals.update(positions=int((~augmented).sum()), augmented_positions=int(augmented.sum()))
        return {"sources": dict(sources), "thinking_caps": dict(caps), **totals}
