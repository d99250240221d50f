"""Data sets on the Hugging Face hub."""

from typing import Any

lazy import datasets

from thinkdial.errors import InputError


def load_table(name: str) -> Any:
    """`name` is NAME[:CONFIG[:SPLIT]], where a .jsonl file may stand for the configuration."""
    repository, config, split = [*name.split(":"), "", ""][:3]
    part: dict[str, Any] = {"data_files" if config.endswith(".jsonl") else "name": config or None}
    try:
        return datasets.load_dataset(repository, split=split or "train", **part)
    except Exception as error:  # The library raises many unrelated types.
        raise InputError(
            f"{name} is not a file, and cannot be loaded as a data set: {error}"
        ) from None
