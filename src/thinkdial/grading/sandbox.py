"""Runs Python under bubblewrap: no network, none of the user's files, capped time and memory."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from thinkdial.errors import ThinkdialError

SECONDS = 6.0
MEMORY_BYTES = 2 * 2**30
OUTPUT_BYTES = 64 * 2**20
MOST_PROCESSES = 16
# The limits are set inside, where no privilege is left to raise them again.
LAUNCHER = f"""
import resource, runpy
for name, most in ("AS", {MEMORY_BYTES}), ("FSIZE", {OUTPUT_BYTES}), ("NPROC", {MOST_PROCESSES}):
    resource.setrlimit(getattr(resource, "RLIMIT_" + name), (most, most))
print(flush=True)
runpy.run_path("/program.py", run_name="__main__")
"""
NOBODY = 65534


class SandboxError(ThinkdialError):
    """The sandbox itself failed, whatever the program would have done."""


class Sandbox:
    def __init__(self) -> None:
        if (bubblewrap := shutil.which("bwrap")) is None:
            raise SandboxError(
                "grading code needs the sandbox bubblewrap, which runs on Linux; "
                "install it, for example with `apt install bubblewrap`"
            )
        self._command = [bubblewrap, *_confinement()]
        self.run("", "")

    def run(self, source: str, stdin: str) -> str | None:
        """What the program printed; None if it failed or passed a limit."""
        with (
            tempfile.TemporaryFile() as program,
            tempfile.TemporaryFile() as output,
            tempfile.TemporaryFile() as errors,
        ):
            program.write(source.encode(errors="replace"))
            program.seek(0)
            command = [
                *self._command,
                *("--ro-bind-data", str(program.fileno()), "/program.py", "--remount-ro", "/"),
                *(str(_interpreter()), "-I", "-S", "-c", LAUNCHER),
            ]
            try:
                done = subprocess.run(
                    command,
                    input=stdin.encode(),
                    stdout=output,
                    stderr=errors,
                    pass_fds=[program.fileno()],
                    timeout=SECONDS,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                return None
            output.seek(0)
            # The launcher's blank line shows that the sandbox started.
            if not output.read(1):
                errors.seek(0)
                reason = errors.read(500).decode(errors="replace").strip()
                raise SandboxError(f"the sandbox bubblewrap cannot start here: {reason}")
            return None if done.returncode else output.read().decode(errors="replace")


def _interpreter() -> Path:
    return Path(sys.executable).resolve()


def _confinement() -> list[str]:
    """Only the interpreter and system libraries are visible, and only /tmp can be written."""
    flags = ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
    flags += ["--die-with-parent", "--new-session", "--clearenv", "--uid", str(NOBODY)]
    flags += ["--size", str(OUTPUT_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    python = Path(sys.base_prefix).resolve()
    libraries = ["/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache"]
    for path in map(str, [*libraries, python / "lib", python / sys.platlibdir, _interpreter()]):
        flags += ["--ro-bind-try", path, path]
    return [*flags, "--dev", "/dev", "--remount-ro", "/dev", "--proc", "/proc"]
