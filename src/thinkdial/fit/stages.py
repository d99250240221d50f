"""Runs the stages of `thinkdial fit`, on one process or many."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import torch
from accelerate import Accelerator, InitProcessGroupKwargs

from thinkdial.driver import Driver
from thinkdial.errors import InputError
from thinkdial.fit.collect import collect
from thinkdial.fit.problem import questions_in
from thinkdial.fit.recording import bytes_per_token
from thinkdial.fit.sources import load_problems
from thinkdial.fit.store import TraceStore
from thinkdial.fit.train import ONE_IN, TrainStage
from thinkdial.fit.training import Trainer
from thinkdial.options import FitOptions, LoadOptions
from thinkdial.pack.pack import MANIFEST, read_manifest

# One process may finish collecting long before another.
LONGEST_WAIT = timedelta(days=7)


def run_stages(out: Path, options: FitOptions, loading: LoadOptions) -> None:
    if out.is_file():
        raise InputError(f"--out names the file {out}; a pack is a folder")
    if (out / MANIFEST).exists():
        read_manifest(out)  # Refuses to overwrite a manifest that is not a pack's.
    on_cpu = loading.device == "cpu" or not torch.accelerator.is_available()
    waiting = InitProcessGroupKwargs(timeout=LONGEST_WAIT)
    accelerator = Accelerator(cpu=on_cpu, kwargs_handlers=[waiting])
    store = TraceStore(Path(options.store or f"{out.resolve()}.store").expanduser())

    if options.stage != "train":
        _collect(store, options, loading, accelerator)
        accelerator.wait_for_everyone()
        accelerator.print(f"{store.folder} holds {len(store.keys())} traces")
    if options.stage != "collect":
        pack = TrainStage(store, options, Trainer(accelerator, options.seed)).run()
        if accelerator.is_main_process:
            pack.save(out)
            print(
                json.dumps({name: pack.manifest[name] for name in ("data", "held_out")}, indent=1)
            )
            print(f"Wrote the pack {out}")
    accelerator.end_training()


def _collect(
    store: TraceStore, options: FitOptions, loading: LoadOptions, accelerator: Accelerator
) -> None:
    problems = load_problems(options)
    keys = {problem.key for problem in problems}.union(store.keys())
    if options.stage == "all" and len(questions_in(keys)) < ONE_IN:
        raise InputError(f"fitting needs at least {ONE_IN} problems, and hundreds to be of use")
    if accelerator.num_processes > 1:
        loading = loading.model_copy(update={"device": str(accelerator.device)})
    driver = Driver(loading)
    with accelerator.main_process_first():
        store.start(driver.checkpoint)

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
    collect(
        driver, problems[accelerator.process_index :: accelerator.num_processes], store, options
    )
