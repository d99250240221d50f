"""Finds the pack for a model: the one named, or the shipped one that matches."""

from pathlib import Path

from thinkdial.checkpoint import Checkpoint, fetch
from thinkdial.errors import PackError
from thinkdial.pack.pack import FILES, MANIFEST, read_manifest

SHIPPED = Path(__file__).parents[1] / "packs"


def find_pack(checkpoint: Checkpoint, name: str | None) -> Path:
    if name is not None:
        folder = fetch(name, FILES, PackError)
        checkpoint.check_made_for(read_manifest(folder)["model"], f"the pack {name}")
        return folder
    for manifest in sorted(SHIPPED.glob(f"*/{MANIFEST}")):
        try:
            return find_pack(checkpoint, str(manifest.parent))
        except PackError:
            continue
    raise PackError(
        f"no shipped pack fits {checkpoint.name}, and guidance and estimates need one. Learn one "
        "with `thinkdial fit` and name it as pack, or use method cut, which needs none"
    )
