"""A pack: a folder with a versioned JSON manifest and one safetensors file."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from thinkdial.errors import PackError
from thinkdial.files.atomic import write_atomically
from thinkdial.pack.calibration import Level
from thinkdial.pack.features import Steering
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


def _read_weights(folder: Path, digest: str) -> dict[str, Tensor]:
    weights = (folder / f"weights-{digest}.safetensors").read_bytes()
    if _digest(weights) != digest:
        raise ValueError("its weights do not match their digest")
    return load(weights)


def _write_weights(folder: Path, tensors: dict[str, Tensor]) -> str:
    weights = save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / f"weights-{_digest(weights)}.safetensors", weights)
    return _digest(weights)


def _replace_manifest(folder: Path, old: dict[str, Any], new: dict[str, Any]) -> None:
    """The manifest comes last and names its weights, so a kill leaves the old pack whole."""
    write_atomically(folder / MANIFEST, json.dumps(new, indent=1).encode() + b"\n")
    before, after = ({m.get("digest"), m.get("steering", {}).get("digest")} for m in (old, new))
    for digest in before - after - {None}:
        (folder / f"weights-{digest}.safetensors").unlink(missing_ok=True)


@dataclass(frozen=True)
class Pack:
    predictor: LengthPredictor
    readiness: Readiness | None
    """Absent if the pack's problems had no gold answers."""
    manifest: dict[str, Any]
    features: Steering | None = None
    levels: tuple[Level, ...] = ()
    """What `auto` was calibrated on, if it was."""

    @property
    def digest(self) -> str:
        return str(self.manifest["digest"])

    @property
    def steering(self) -> Steering:
        if self.features is None:
            raise PackError(
                "the pack has no features to steer by. Add them with `thinkdial fit --stage "
                "steering`, or use strategy wait, which needs none"
            )
        return self.features

    @classmethod
    def load(cls, folder: Path, device: torch.device | str = "cpu") -> Pack:
        manifest, steering = read_manifest(folder), None
        try:
            configs = {name: PredictorConfig(**part) for name, part in manifest["parts"].items()}
            predictor = PREDICTORS[configs["predictor"].kind](configs["predictor"])
            readiness = Readiness(configs["readiness"]) if "readiness" in configs else None
            parts = _parts(predictor, readiness)
            parts.load_state_dict(_read_weights(folder, manifest["digest"]))
            if section := manifest.get("steering"):
                steering = Steering.unpack(section, _read_weights(folder, section["digest"]))
            levels = tuple(Level(**one) for one in manifest.get("auto", {}).get("levels", ()))
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise PackError(f"the pack {folder} is damaged: {error}") from None
        parts.to(device).eval().requires_grad_(False)
        return cls(predictor, readiness, manifest, steering, levels)

    def save(self, folder: Path) -> None:
        """Features that the folder has for the same model stay."""
        parts = _parts(self.predictor, self.readiness)
        old = read_manifest(folder) if (folder / MANIFEST).exists() else {}
        manifest: dict[str, Any] = self.manifest | {
            "format": FORMAT,
            "digest": _write_weights(folder, parts.state_dict()),
            "parts": {name: asdict(part.config) for name, part in parts.items()},  # type: ignore[call-overload]
        }
        if "steering" in old and old["model"]["fingerprint"] == manifest["model"]["fingerprint"]:
            manifest["steering"] = old["steering"]
        _replace_manifest(folder, old, manifest)


def add_steering(folder: Path, steering: Steering) -> None:
    """It has a file of its own, so the digest that guided records carry does not change."""
    old, (section, tensors) = read_manifest(folder), steering.pack_up()
    section["digest"] = _write_weights(folder, tensors)
    _replace_manifest(folder, old, old | {"steering": section})


def add_calibration(folder: Path, section: dict[str, Any]) -> None:
    old = read_manifest(folder)
    _replace_manifest(folder, old, old | {"auto": section})


def _parts(predictor: LengthPredictor, readiness: Readiness | None) -> nn.ModuleDict:
    return nn.ModuleDict({"predictor": predictor} | ({"readiness": readiness} if readiness else {}))
