"""A thread that hands the engine on keeps no OpenMP workers."""

import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import psutil
import pytest
import torch

from thinkdial.engines.workers import dismiss_workers


def thread_ids():
    return {thread.id for thread in psutil.Process().threads()}


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU's OpenMP needs it")
def test_dismissed_workers_are_replaced_when_needed():
    def compute():
        before = thread_ids()
        assert torch.ones(2**20).sum() == 2**20
        return thread_ids() - before

    torch.set_num_threads(2)
    compute()
    assert not compute()
    dismiss_workers()
    assert len(compute()) == 1


def test_workers_go_only_after_a_step_of_another_threads_job(thinker, monkeypatch):
    monkeypatch.setattr("thinkdial.engines.local.engine.dismiss_workers", dismiss := Mock())
    options = {"method": "cut", "budget": 30, "max_answer_tokens": 2, "seed": 0}
    stream = thinker.stream("Why?", **options)
    next(stream)
    assert not dismiss.called
    with ThreadPoolExecutor(1) as other:
        other.submit(thinker.ask, "How?", **options).result()
    stream.close()
    assert dismiss.called
