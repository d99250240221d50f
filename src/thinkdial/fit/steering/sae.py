"""Trains a TopK sparse autoencoder with sparsify, and scores it on problems that it did not see."""

import io
import json
import math
import os
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any

import torch
from accelerate import Accelerator
from safetensors import SafetensorError
from torch import Tensor

from thinkdial.errors import PackError
from thinkdial.files.atomic import write_atomically
from thinkdial.fit.problem import question_of, questions_in
from thinkdial.fit.steering import residuals
from thinkdial.fit.steering.lens import Lens
from thinkdial.fit.store import TraceStore
from thinkdial.options import FitOptions
from thinkdial.progress import SlowWorkBar

K = 50
EXPANSION = 4
BATCH, LEAST_STEPS, SAVE_EVERY = 512, 50, 500
# For 16,384 features; it falls with the root of their number (Gao et al., 2025).
RATE = 6e-4
# A feature that has not fired for this many rows is made to explain what the others leave.
DEAD_AFTER, REVIVAL_WEIGHT = 100_000, 1 / 32
ONE_IN, MOST_SCORED, LOSS_ROWS = 20, 50_000, 2048


class SaeStage:
    """The result is a folder that `sparsify.Sae.load_from_disk` opens."""

    def __init__(self, store: TraceStore, options: FitOptions, accelerator: Accelerator) -> None:
        self._store, self._options, self._accelerator = store, options, accelerator
        self._model, keys = store.header()["model"], store.keys()
        held_out = set(questions_in(keys)[::ONE_IN])
        self._held_out = [key for key in keys if question_of(key) in held_out]
        self._training = [key for key in keys if question_of(key) not in held_out] or keys
        self.chat = TraceStore(store.folder / "chat")
        share = options.chat_share if options.chat else 0
        rows = options.sae_tokens or round(residuals.rows_in(store, self._training) / (1 - share))
        self.chat_rows = round(rows * share)
        self.settings = {
            "features": options.sae_features or EXPANSION * self._model["width"],
            "tokens": rows,
            "chat_share": share,
            "seed": options.seed,
        }
        name = "-".join(map(str, self.settings.values()))
        self.folder = (
            store.folder / "steering" / f"sae-{name}" / f"layers.{self._model['layers'] - 1}"
        )
        self._scores = self.folder / "scores.json"

    def scores(self) -> dict[str, Any] | None:
        """None until it has been trained."""
        try:
            return json.loads(self._scores.read_bytes()) if self._scores.exists() else None
        except ValueError:
            raise PackError(f"{self._scores} is damaged; delete it to train again") from None

    def run(self, lens: Lens) -> None:
        sae = self._train()
        if self._accelerator.is_main_process:
            try:
                sae.save_to_disk(self.folder)
            except SafetensorError as error:
                raise PackError(f"{self.folder} cannot be written: {error}") from None
            scores = self.settings | {"k": sae.cfg.k, **self._score(sae, lens)}
            write_atomically(self._scores, json.dumps(scores, indent=1).encode())
            (self.folder / "progress.pt").unlink(missing_ok=True)
        self._accelerator.wait_for_everyone()

    def _batches(self, seed: int) -> Iterator[Tensor]:
        from_chat = round(BATCH * self.settings["chat_share"])
        sources = [(self._store, self._training, BATCH - from_chat)]
        sources += [(self.chat, self.chat.keys(), from_chat)] * bool(from_chat)
        for parts in zip(*(residuals.stream(*source, seed) for source in sources), strict=True):
            yield torch.cat(parts).to(self._accelerator.device)

    def _new_sae(self) -> Any:
        if self._accelerator.device.type != "cuda":
            os.environ["SPARSIFY_DISABLE_TRITON"] = "1"
        with redirect_stdout(None):  # It announces its choice of kernel.
            from sparsify import Sae, SaeConfig
        torch.manual_seed(self._options.seed)
        count = int(self.settings["features"])
        config = SaeConfig(num_latents=count, k=min(K, count))
        return Sae(self._model["width"], config, self._accelerator.device)

    def _train(self) -> Any:
        accelerator, sae = self._accelerator, self._new_sae()
        sample = next(self._batches(self._options.seed))
        # Training sees rows of unit spread; the scale goes back into the biases afterwards.
        scale = float((sample - sample.mean(0)).norm(dim=1).mean())
        sae.b_dec.data = sample.mean(0) / scale
        rate = RATE / math.sqrt(sae.num_latents / 2**14)
        optimiser = torch.optim.Adam(sae.parameters(), rate, fused=True)
        idle, done = torch.zeros(sae.num_latents, device=accelerator.device), 0
        if (progress := self.folder / "progress.pt").exists():
            weights, moments, idle, done = torch.load(progress, accelerator.device)
            sae.load_state_dict(weights)
            optimiser.load_state_dict(moments)
        model, optimiser = accelerator.prepare(sae, optimiser)
        rows = BATCH * accelerator.num_processes
        steps = max(int(self.settings["tokens"]) // rows, LEAST_STEPS)
        batches = self._batches(hash((self._options.seed, done, accelerator.process_index)) % 2**32)

        self.folder.mkdir(parents=True, exist_ok=True)
        for step in SlowWorkBar(range(done, steps), "Training the SAE", leave=False):
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 20, 1, 5 - 5 * step / steps)
            out = model(next(batches) / scale, dead_mask=idle > DEAD_AFTER)
            accelerator.backward(out.fvu + REVIVAL_WEIGHT * out.auxk_loss)
            sae.remove_gradient_parallel_to_decoder_directions()
            optimiser.step()
            optimiser.zero_grad()
            sae.set_decoder_norm_to_unit_norm()
            idle = (idle + rows) * (accelerator.reduce(_firings(sae, out), "sum") == 0)
            if (step + 1) % SAVE_EVERY == 0 and accelerator.is_main_process:
                torch.save(
                    (sae.state_dict(), optimiser.state_dict(), idle, step + 1),
                    saved := io.BytesIO(),
                )
                write_atomically(progress, saved.getvalue())
        sae.b_dec.data *= scale
        sae.encoder.bias.data *= scale
        return sae

    @torch.no_grad()
    def _score(self, sae: Any, lens: Lens) -> dict[str, Any]:
        parts, rows = [], 0
        for _, tensors in map(self._store.read, self._held_out):
            if rows < MOST_SCORED:
                parts.append((tensors["residuals"], tensors["tokens"][: len(tensors["residuals"])]))
                rows += len(tensors["residuals"])
        states, tokens = (torch.cat(column) for column in zip(*parts, strict=True))
        states, firings, pieces = states.float(), torch.zeros(sae.num_latents), []
        for batch in states.split(BATCH):
            out = sae(batch.to(sae.device))
            firings += _firings(sae, out).cpu()
            pieces.append(out.sae_out.float().cpu())
        rebuilt, sampled = torch.cat(pieces), slice(None, None, max(rows // LOSS_ROWS, 1))
        unexplained = (states - rebuilt).square().sum() / (states - states.mean(0)).square().sum()
        return {
            "held_out_tokens": rows,
            "unexplained_variance": round(float(unexplained), 4),
            "dead_features": int((firings == 0).sum()),
            "loss": round(lens.loss(states[sampled], tokens[sampled]), 4),
            "loss_through_sae": round(lens.loss(rebuilt[sampled], tokens[sampled]), 4),
        }


def _firings(sae: Any, out: Any) -> Tensor:
    return out.latent_indices[out.latent_acts > 0].bincount(minlength=sae.num_latents)
