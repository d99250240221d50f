"""A full disk or Ctrl-C at any write, and two runs at once: a clear error, and nothing lost."""

import errno
import json
import re

import psutil
import pytest

from thinkdial.files.locking import sole_writer

FAULTS = {2: OSError(errno.ENOSPC, "No space left on device"), 130: KeyboardInterrupt()}


@pytest.fixture
def fit(cli, steering_flags, traces_file, folder):
    """A whole pack with one command."""
    sizes = ["--limit", 10, "--epochs", 1, "--calibration-problems", 1, "--thinking-cap", 400]
    flags = ["--model", folder, "--data", traces_file, *sizes, "--answer-cap", 16]
    return lambda out, *more: cli("fit", "--out", out, *flags, *steering_flags[4:], *more)


def test_a_fit_that_fails_at_each_kind_of_write_ends_in_the_same_pack(fit, tmp_path, monkeypatch):
    assert fit(tmp_path / "whole")[0] == 0
    met = []

    def failing_once(descriptor):
        files = {file.fd: file.path for file in psutil.Process().open_files()}
        if (kind := re.sub(r"[0-9a-f-]{8,}", "", files[descriptor])) not in met:
            met.append(kind)
            raise list(FAULTS.values())[len(met) % 2]

    monkeypatch.setattr("os.fsync", failing_once)
    while (outcome := fit(tmp_path / "broken"))[0]:
        code, _, errors = outcome
        assert code == list(FAULTS)[len(met) % 2]
        assert code == 130 or f"No space left on device: '{tmp_path}" in errors
    whole, broken = (
        json.loads((tmp_path / name / "manifest.json").read_bytes()) for name in ("whole", "broken")
    )
    assert len(met) >= 7
    assert broken == whole
    assert {"steering", "auto"} <= whole.keys()


@pytest.mark.parametrize("taken", ["pack", "pack.store"])
def test_two_fits_cannot_share_a_pack_or_a_store(fit, tmp_path, taken):
    with sole_writer(tmp_path / taken):
        code, _, errors = fit(tmp_path / "pack")
    assert code == 2
    assert f"another run is writing {tmp_path / taken}" in errors
