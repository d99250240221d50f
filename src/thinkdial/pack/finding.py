"""Finds the pack for a model: the one named, or the shipped one that matches."""

from pathlib import Path

from thinkdial.checkpoint import Checkpoint, check_matches, fetch
from thinkdial.errors import PackError
from thinkdial.pack.pack import FILES, Pack, read_manifest

SHIPPED = Path(__file__).parents[1] / "packs"


def find_pack(checkpoint: Checkpoint, name: str | None) -> Pack:
    if name is not None:
        return _load_for(checkpoint, fetch(name, FILES, PackError), name)
    for folder in sorted(SHIPPED.iterdir()):
        try:
            _check(checkpoint, folder, folder.name)
        except PackError:
            continue
        return Pack.load(folder)
    raise PackError(
        f"no shipped pack fits {checkpoint.name}, and guidance and estimates need one. Learn one "
        "with `thinkdial fit` and name it as pack, or use method cut, which needs none"
    )


def _load_for(checkpoint: Checkpoint, folder: Path, name: str) -> Pack:
    _check(checkpoint, folder, name)
    return Pack.load(folder)


def _check(checkpoint: Checkpoint, folder: Path, name: str) -> None:
    recorded, what = read_manifest(folder)["model"], f"the pack {name}"
    # The shape comes first, because the fingerprint needs the weights downloaded.
    check_matches(checkpoint.shape, recorded, checkpoint.name, what)
    checkpoint.identity.check_matches(recorded, what)
