"""One run at a time writes a file or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from thinkdial.errors import InputError


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """The lock lies beside `path`, and ends with its process however that ends."""
    real = path.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(real.with_name(f".{real.name}.lock"), timeout=0).acquire()
    except Timeout:
        raise InputError(f"another run is writing {path}") from None
    with held:
        yield
