"""A pack: a folder with a versioned JSON manifest and one safetensors file."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save
from torch import nn

from thinkdial.errors import PackError
from thinkdial.files.atomic import write_atomically
from thinkdial.pack.predictors import PREDICTORS, LengthPredictor, PredictorConfig
from thinkdial.pack.readiness import Readiness

FORMAT = 1
MANIFEST = "manifest.json"
FILES = [MANIFEST, "weights-*.safetensors"]


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["format"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise PackError(
            f"{folder} is not a pack: its {MANIFEST} cannot be read ({error})"
        ) from None
    if version != FORMAT:
        raise PackError(f"the pack {folder} has format {version}; upgrade thinkdial to read it")
    if missing := {"model", "parts", "digest"} - manifest.keys():
        raise PackError(f"the pack {folder} is damaged: its {MANIFEST} lacks {min(missing)}")
    return dict(manifest)


def _digest(weights: bytes) -> str:
    return hashlib.sha256(weights).hexdigest()[:16]


@dataclass(frozen=True)
class Pack:
    predictor: LengthPredictor
    readiness: Readiness | None
    """Absent if the pack's problems had no gold answers."""
    manifest: dict[str, Any]

    @property
    def digest(self) -> str:
        return str(self.manifest["digest"])

    @classmethod
    def load(cls, folder: Path, device: torch.device | str = "cpu") -> "Pack":
        manifest = read_manifest(folder)
        try:
            weights = (folder / f"weights-{manifest['digest']}.safetensors").read_bytes()
            if _digest(weights) != manifest["digest"]:
                raise ValueError("its weights do not match their digest")
            configs = {name: PredictorConfig(**part) for name, part in manifest["parts"].items()}
            predictor = PREDICTORS[configs["predictor"].kind](configs["predictor"])
            readiness = Readiness(configs["readiness"]) if "readiness" in configs else None
            parts = _parts(predictor, readiness)
            parts.load_state_dict(load(weights))
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise PackError(f"the pack {folder} is damaged: {error}") from None
        parts.to(device).eval().requires_grad_(False)
        return cls(predictor, readiness, manifest)

    def save(self, folder: Path) -> None:
        """The manifest comes last and names its weights, so a kill leaves the old pack whole."""
        parts = _parts(self.predictor, self.readiness)
        weights = save({name: t.cpu().contiguous() for name, t in parts.state_dict().items()})
        manifest = self.manifest | {
            "format": FORMAT,
            "digest": _digest(weights),
            "parts": {name: asdict(part.config) for name, part in parts.items()},  # type: ignore[call-overload]
        }
        folder.mkdir(parents=True, exist_ok=True)
        old = read_manifest(folder)["digest"] if (folder / MANIFEST).exists() else None
        write_atomically(folder / f"weights-{manifest['digest']}.safetensors", weights)
        write_atomically(folder / MANIFEST, json.dumps(manifest, indent=1).encode() + b"\n")
        if old not in (None, manifest["digest"]):
            (folder / f"weights-{old}.safetensors").unlink(missing_ok=True)


def _parts(predictor: LengthPredictor, readiness: Readiness | None) -> nn.ModuleDict:
    return nn.ModuleDict({"predictor": predictor} | ({"readiness": readiness} if readiness else {}))
