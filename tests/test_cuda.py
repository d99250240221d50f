"""The GPU's own kernel and graphs give what the plain PyTorch path gives."""

import numpy as np
import pytest
import tiny
import torch
from test_engine import QUESTIONS

import thinkdial
from thinkdial.engines.local import loading
from thinkdial.engines.local.attention import CacheShape, FloatStorage
from thinkdial.engines.local.batch import Batch, Segment
from thinkdial.engines.local.pages import pages_for

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.mark.parametrize(("dtype", "slack"), [(torch.float32, 1e-4), (torch.bfloat16, 3e-2)])
@pytest.mark.parametrize(("group", "dim", "window"), [(4, 128, 0), (7, 80, 100), (1, 32, 0)])
def test_the_kernel_equals_pytorchs_attention(dtype, slack, group, dim, window):
    from thinkdial.engines.local.cuda.attention import attend

    torch.manual_seed(0)
    device, unused = torch.device("cuda"), iter(np.random.default_rng(0).permutation(200))
    batch = Batch(
        [
            Segment([0] * count, start, [next(unused) for _ in range(pages_for(start + count))])
            for start, count in [(0, 1), (63, 1), (64, 1), (60, 9), (5000, 2)]
        ]
    )
    storage = FloatStorage(CacheShape(1, 2, dim), 200, dtype, device)
    memory = storage._memory.normal_()[0]
    queries, keys, values = (
        torch.randn(len(batch.tokens), heads, dim).to(memory) for heads in (2 * group, 2, 2)
    )
    storage.begin(batch)
    expected = storage.attend(0, queries, keys, values, 0.2, window)
    rows = (torch.from_numpy(a).to(device) for a in (batch.tables[batch.owners], batch.positions))
    assert torch.allclose(attend(queries, memory, *rows, 0.2, window), expected, atol=slack)


def test_replayed_steps_give_the_replies_of_plain_ones(opening_folder, steering_pack, monkeypatch):
    def load():
        settings = {"pack": steering_pack, "precision": "fp32", "cache_gb": 0.1}
        return thinkdial.load(opening_folder, **settings).load_weights()

    recording = load()
    monkeypatch.setattr(loading, "can_record", lambda *_: False)
    plain = load()
    for way in {"method": "guided"}, {"method": "dynasor"}, {"extend": 1}:
        options = way | {"budget": 200, "max_answer_tokens": 20, "seed": 0}
        assert recording.ask_many(QUESTIONS, **options) == plain.ask_many(QUESTIONS, **options)
    assert len(recording.driver.plan.engine.runner._graphs) > 1


def test_frequencies_that_follow_the_length_are_not_recorded(tmp_path):
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    model = thinkdial.load(tiny.make_model(tmp_path, "llama", rope_parameters=rope), cache_gb=0.1)
    assert model.ask("Why?", max_tokens=8).total_tokens
    assert not hasattr(model.driver.plan.engine.runner, "_graphs")
