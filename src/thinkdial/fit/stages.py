"""Runs the stages of `thinkdial fit`, on one process or many."""

import json
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from functools import cache, partial
from pathlib import Path

import torch
from accelerate import Accelerator, InitProcessGroupKwargs

from thinkdial.api import Model
from thinkdial.driver import Driver
from thinkdial.errors import InputError, OptionError
from thinkdial.files.locking import sole_writer
from thinkdial.fit.calibrating import calibrate, unseen_problems
from thinkdial.fit.collect import collect
from thinkdial.fit.examples import Examples
from thinkdial.fit.problem import Problem, questions_in
from thinkdial.fit.recording import bytes_per_token
from thinkdial.fit.sources import load_problems
from thinkdial.fit.steering.pipeline import NoFeaturesError, Pipeline, chosen_strategies
from thinkdial.fit.steering.published import read_directions
from thinkdial.fit.store import TraceStore
from thinkdial.fit.train import ONE_IN, TrainStage
from thinkdial.fit.training import Trainer
from thinkdial.options import FitOptions, LoadOptions
from thinkdial.pack.pack import MANIFEST, add_calibration, add_steering, read_manifest

# One process may finish collecting long before another.
LONGEST_WAIT = timedelta(days=7)
STEERING_STAGES = ("steering", "sae", "recall", "effect", "correction")


def run_stages(out: Path, options: FitOptions, loading: LoadOptions) -> None:
    if out.is_file():
        raise InputError(f"--out names the file {out}; a pack is a folder")
    if (out / MANIFEST).exists():
        read_manifest(out)  # Refuses to overwrite a manifest that is not a pack's.
    on_cpu = loading.device == "cpu" or not torch.accelerator.is_available()
    waiting = InitProcessGroupKwargs(timeout=LONGEST_WAIT)
    accelerator = Accelerator(cpu=on_cpu, kwargs_handlers=[waiting])
    store = TraceStore(Path(options.store or f"{out.resolve()}.store").expanduser())
    if accelerator.num_processes > 1:
        loading = loading.model_copy(update={"device": str(accelerator.device)})
    with ExitStack() as locks:
        if accelerator.is_main_process:
            for folder in {out.resolve(), store.folder.resolve()}:
                locks.enter_context(sole_writer(folder))
        _in_order(out, store, options, loading, accelerator)
    accelerator.end_training()


def _in_order(
    out: Path,
    store: TraceStore,
    options: FitOptions,
    loading: LoadOptions,
    accelerator: Accelerator,
) -> None:
    get_driver, stage = cache(partial(Driver, loading)), options.stage
    # Faults in these should not wait for hours of collecting.
    chosen_strategies(options)
    if options.sae:
        read_directions(options.sae, get_driver().checkpoint.shape)
    if stage not in ("train", "calibrate") and not get_driver().plan.has_states:
        options = _without_states(options, get_driver().plan.name, store)
    if stage == "steering":
        get_driver().checkpoint.check_made_for(read_manifest(out)["model"], f"the pack {out}")

    if stage in ("all", "length", "collect"):
        _collect(store, options, get_driver, accelerator)
    if stage in ("all", "length", "train"):
        _train(out, store, options, get_driver, accelerator)
    if stage in STEERING_STAGES or (stage == "all" and store.has_states):
        _fit_steering(out, store, options, get_driver(), accelerator)
    if stage in ("all", "calibrate") and accelerator.is_main_process:
        model = Model(loading.model_copy(update={"pack": str(out)}), get_driver())
        _calibrate(out, store, options, model)


def _train(
    out: Path,
    store: TraceStore,
    options: FitOptions,
    get_driver: Callable[[], Driver],
    accelerator: Accelerator,
) -> None:
    kind, form = options.predictor or ("compact" if store.has_states else "text"), None
    if kind == "text":
        model, what = store.header()["model"], f"the trace store {store.folder}"
        get_driver().checkpoint.check_made_for(model, what, by_shape=True)
        form = get_driver().form
    else:
        store.require_states()
    examples = Examples(store, form, options.hold_out)
    pack = TrainStage(store, examples, kind, options, Trainer(accelerator, options.seed)).run()
    if accelerator.is_main_process:
        pack.save(out)
        print(json.dumps({name: pack.manifest[name] for name in ("data", "held_out")}, indent=1))
        print(f"Wrote the pack {out}")


def _without_states(options: FitOptions, engine: str, store: TraceStore) -> FitOptions:
    if options.predictor not in (None, "text") or options.stage in STEERING_STAGES:
        raise OptionError(f"{engine} shows no hidden states, so only predictor text can be fitted")
    if store.keys() and store.has_states:
        raise OptionError(f"{engine} cannot add hidden states to {store.folder}; choose a --store")
    return options.model_copy(update={"predictor": "text"})


def _fit_steering(
    out: Path, store: TraceStore, options: FitOptions, driver: Driver, accelerator: Accelerator
) -> None:
    driver.checkpoint.check_made_for(store.header()["model"], f"the trace store {store.folder}")
    store.require_states()
    if not store.keys():
        raise InputError(f"{store.folder} holds no traces; collect some first")
    try:
        steering = Pipeline(store, driver, options, accelerator).run()
    except NoFeaturesError as error:
        if options.stage != "all":
            raise
        print(f"{out} guides budgets, but got no features to steer by: {error}", file=sys.stderr)
        return
    if steering:
        add_steering(out, steering)
        print(f"Added {len(steering.features)} features and a router to {out}")


def _calibrate(out: Path, store: TraceStore, options: FitOptions, model: Model) -> None:
    if problems := unseen_problems(store, options, model.driver):
        add_calibration(out, calibrate(model, problems, store.folder / "calibration", options))
        print(f"Added the calibration of auto to {out}")
        return
    lack = "the data has no problem with a right answer that is not in the store"
    if options.stage != "all":
        raise InputError(lack)
    print(f"auto is not calibrated: {lack}", file=sys.stderr)


def _collect(
    store: TraceStore,
    options: FitOptions,
    get_driver: Callable[[], Driver],
    accelerator: Accelerator,
) -> None:
    problems = load_problems(options)
    keys = {problem.key for problem in problems}.union(store.keys())
    if options.stage != "collect" and len(questions_in(keys)) < ONE_IN:
        raise InputError(f"fitting needs at least {ONE_IN} problems, and hundreds to be of use")
    driver = get_driver()
    with accelerator.main_process_first():
        store.start(driver.checkpoint, options.predictor == "text")
    if store.has_states:
        _check_disk(store, problems, options, driver)
    collect(
        driver, problems[accelerator.process_index :: accelerator.num_processes], store, options
    )
    accelerator.wait_for_everyone()
    accelerator.print(f"{store.folder} holds {len(store.keys())} traces")


def _check_disk(
    store: TraceStore, problems: list[Problem], options: FitOptions, driver: Driver
) -> None:
    # A typical trace fills about half of its caps.
    tokens = (
        sum(p.key not in store for p in problems) * (options.thinking_cap + options.answer_cap) // 2
    )
    needed, free = (
        tokens * bytes_per_token(driver.checkpoint.shape),
        shutil.disk_usage(store.folder).free,
    )
    if needed > free:
        raise InputError(
            f"the traces need about {needed / 1e9:.1f} GB, and {store.folder} has "
            f"{free / 1e9:.1f} GB free; choose another --store or a lower --limit"
        )
