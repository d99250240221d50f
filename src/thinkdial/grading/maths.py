"""Grades with math-verify in a child process, which is killed if an answer takes too long."""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from typing import Self

TIME_LIMIT = 10.0


class MathGrader:
    def __init__(self, time_limit: float = TIME_LIMIT) -> None:
        self._time_limit = time_limit
        self._worker: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        self.grade = lru_cache(maxsize=1024)(self._grade)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._worker:
            self._worker.kill()
            with suppress(BrokenPipeError):
                self._worker.communicate()
            self._worker = None

    def _grade(self, gold: str, answer: str) -> bool | None:
        """None if the grader failed, which is not the same as a wrong answer."""
        with self._lock:
            worker = self._worker = self._worker or _start_worker()
            assert worker.stdout
            timer = threading.Timer(self._time_limit, worker.kill)
            timer.start()
            try:
                print(json.dumps([gold, answer]), file=worker.stdin, flush=True)
                verdict: bool | None = json.loads(worker.stdout.readline())
            except OSError, ValueError:
                self.__exit__()
                return None
            finally:
                timer.cancel()
            return verdict


def _start_worker() -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "thinkdial.grading.maths_worker"]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    # Waiting for its greeting keeps start-up out of the first answer's time limit.
    if not (worker.stdout and worker.stdout.readline()):
        raise RuntimeError("the maths grader did not start")
    return worker
