"""The steering stages in order. Each builds on the recorded work of those before it."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from tabulate import tabulate

from thinkdial.driver import Driver
from thinkdial.errors import PackError
from thinkdial.files.records import RecordFile
from thinkdial.fit.steering import routing
from thinkdial.fit.steering.contexts import Contexts
from thinkdial.fit.steering.lens import Lens
from thinkdial.fit.steering.published import read_directions
from thinkdial.fit.steering.recall import Recall, is_recalled
from thinkdial.fit.steering.residuals import collect_chat
from thinkdial.fit.steering.sae import SaeStage
from thinkdial.fit.steering.selection import Selection
from thinkdial.fit.steering.trials import Trials
from thinkdial.fit.store import TraceStore
from thinkdial.grading.graders import grader
from thinkdial.judge.judge import Judge
from thinkdial.options import AskOptions, FitOptions
from thinkdial.pack.features import Feature, Steering
from thinkdial.strategies import BUILT_IN, Strategy, count_words, keywords_of, read_strategies

# How many batches of candidates a strategy may use up in looking for enough features.
MOST_ROUNDS = 4
WORD_SAMPLE = 200


class NoFeaturesError(PackError):
    pass


def chosen_strategies(options: FitOptions) -> dict[str, Strategy]:
    files = BUILT_IN, *([Path(options.strategies).expanduser()] if options.strategies else [])
    return {name: strategy for path in files for name, strategy in read_strategies(path).items()}


class Pipeline:
    def __init__(
        self, store: TraceStore, driver: Driver, options: FitOptions, accelerator: Accelerator
    ) -> None:
        self._store, self._driver, self._options = store, driver, options
        self._accelerator, self._lens = accelerator, Lens(driver.checkpoint)
        self._strategies = chosen_strategies(options)
        self._facts: dict[str, Any] = {}

    def run(self) -> Steering | None:
        """None if the options end it at an earlier stage."""
        stage, directions = self._options.stage, self._sae()
        if stage == "sae" or not self._accelerator.is_main_process:
            return None
        candidates, boosts = self._recall(Recall(directions, self._lens, self._driver.form))
        if stage == "recall":
            return None
        empty = self._driver.set_up("?", AskOptions()).draft.trace
        contexts = Contexts(self._store, empty, self._options.seed)
        with ExitStack() as stack:
            selection = self._selection(stack, contexts)
            capable = self._effects(selection, candidates)
            if stage == "effect":
                return None
            return self._corrections(selection, contexts, capable, boosts)

    def _sae(self) -> torch.Tensor:
        options, model = self._options, self._store.header()["model"]
        if options.sae:
            directions = read_directions(options.sae, model)
            self._facts["sae"] = {"published": Path(options.sae).name, "features": len(directions)}
            return directions
        stage = SaeStage(self._store, options, self._accelerator)
        if stage.scores() is None:
            if options.chat and self._accelerator.is_main_process:
                collect_chat(self._driver, options.chat, stage.chat, stage.chat_rows)
            self._accelerator.wait_for_everyone()
            stage.run(self._lens)
        self._facts["sae"] = stage.scores()
        self._accelerator.print(f"The SAE is in {stage.folder}\n{json.dumps(stage.scores())}\n")
        return read_directions(str(stage.folder), model)

    def _recall(self, recall: Recall) -> tuple[dict[str, list[Feature]], list[Feature]]:
        keys = islice(self._store.keys(), WORD_SAMPLE)
        ordinary = count_words(self._store.read(key)[0]["thinking"] for key in keys)
        keywords = {name: keywords_of(s, ordinary) for name, s in self._strategies.items()}
        candidates = {name: recall.candidates(name, words) for name, words in keywords.items()}
        recalled = {name: sum(map(is_recalled, found)) for name, found in candidates.items()}
        self._facts |= {"keywords": keywords, "recalled": recalled}
        rows = [
            [name, " ".join(keywords[name]), recalled[name], len(found) - recalled[name]]
            for name, found in candidates.items()
        ]
        _show("Recall", ["Strategy", "Keywords", "With two or more", "With one"], rows)
        return candidates, [recall.boost(name, words) for name, words in keywords.items()]

    def _selection(self, stack: ExitStack, contexts: Contexts) -> Selection:
        def open_file(name: str, depends_on: object) -> RecordFile:
            digest = hashlib.sha256(json.dumps(depends_on).encode()).hexdigest()[:8]
            path = self._store.folder / "steering" / f"{name}-{digest}.jsonl"
            return stack.enter_context(RecordFile(path, {}))

        if not (finished := contexts.finished(self._options.contexts)):
            raise NoFeaturesError("no trace in the store has thinking that ended by itself")
        judge = Judge(self._strategies, self._options, self._driver)
        self._facts |= {"judge": judge.name, "contexts": len(finished)}
        labels = open_file("labels", [judge.name, judge.briefing])
        judge.labels = {record["id"]: record["label"] for record in labels.finished()}
        judge.on_label = lambda sentence, label: labels.add(sentence, {"label": label})
        turns = open_file("turns", self._driver.plan.precision)
        trials = Trials(self._driver, turns, stack.enter_context(grader("auto")))
        return Selection(trials, judge, finished, self._options)

    def _effects(self, selection: Selection, candidates: dict[str, list[Feature]]) -> list[Feature]:
        options = self._options
        tried: list[Feature] = []

        def passes(feature: Feature) -> bool:
            return bool(feature.facts.get("effect", -2) >= options.least_effect)

        for start in range(0, MOST_ROUNDS * options.candidates, options.candidates):
            passed = Counter(feature.strategy for feature in tried if passes(feature))
            batch = [
                feature
                for name in candidates
                if passed[name] < min(options.features_kept, options.finalists)
                for feature in candidates[name][start : start + options.candidates]
            ]
            if batch:
                selection.measure_effects(batch)
                tried += batch
        order = list(candidates)
        tried.sort(
            key=lambda f: (
                order.index(f.strategy),
                -f.facts.get("effect", -2),
                -f.facts.get("gain", 0),
                f.index,
            )
        )
        capable, rows, counts = [], [], Counter[str]()
        for feature in tried:
            counts[feature.strategy] += 1
            if not passes(feature):
                verdict = "too weak" if "effect" in feature.facts else "repeats at every strength"
            elif counts[feature.strategy] > options.finalists:
                verdict = "outranked"
            else:
                verdict = "kept"
                capable.append(feature)
            strength = feature.facts["strengths"][options.steering]
            rows.append([*_named(feature), strength, feature.facts.get("effect"), verdict])
        _show(
            "Causal effect", ["Strategy", "Feature", "Top tokens", "Strength", "Effect", ""], rows
        )
        self._facts["tried"] = dict(counts)
        advice = "Raise --candidates or --sae-features, add keywords, or lower --least-effect"
        if not capable:
            raise NoFeaturesError(f"no feature steers any strategy. {advice}")
        if unserved := [name for name in order if all(f.strategy != name for f in capable)]:
            print(f"No feature steers {', '.join(unserved)}. {advice}\n")
        return capable

    def _corrections(
        self,
        selection: Selection,
        contexts: Contexts,
        capable: list[Feature],
        boosts: list[Feature],
    ) -> Steering | None:
        options = self._options
        if len(wrong := contexts.wrong(options.wrong_answers)) < 2:
            raise NoFeaturesError(
                "features are ranked on wrong answers, and the store has fewer than two; "
                "collect harder questions, with their right answers"
            )
        right, unsteered = selection.corrections(capable, wrong)
        residuals = torch.stack([context.residual for context in wrong])
        kept, router, _ = routing.fit_kept(residuals, capable, right, options.features_kept)
        rows = []
        for place, feature in enumerate(capable):
            rate = feature.facts["correction"] = round(float(right[:, place].mean()), 3)
            rows.append([*_named(feature), rate, "kept" if place in kept else "outranked"])
        rows.append(["wait", None, None, round(float(unsteered.mean()), 3), ""])
        header = "Strategy", "Feature", "Top tokens", "Corrected", ""
        _show(f"Corrections of {len(wrong)} wrong answers", header, rows)
        if options.stage == "correction":
            return None
        scores = routing.cross_validate(residuals, capable, right, unsteered, options.features_kept)
        print(f"The router, on held-out problems\n{json.dumps(scores, indent=1)}")
        features = [capable[place] for place in kept]
        other = "constant" if options.steering == "gated" else "gated"
        selection.find_strengths(
            [*((f, other) for f in features), *((b, "keywords") for b in boosts)]
        )
        facts = self._facts | {"router": scores}
        return Steering(self._strategies, features, boosts, router, facts)


def _named(feature: Feature) -> list[object]:
    return [feature.strategy, feature.index, " ".join(map(repr, feature.facts["top_tokens"][:4]))]


def _show(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"{title}\n{tabulate(rows, header)}\n", flush=True)
