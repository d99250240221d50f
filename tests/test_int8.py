"""The 8-bit path against the plain one."""

from functools import cache

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from test_engine import QUESTIONS, count_rows, run_programs

import thinkdial
from thinkdial.engines.local.attention import CacheShape, FloatStorage
from thinkdial.engines.local.batch import Batch, Segment
from thinkdial.engines.local.int8.avx2 import bounded, wide
from thinkdial.engines.local.int8.layers import Int8Linear, gated_mlp
from thinkdial.engines.local.int8.panel import COLUMNS, QUAD, ROWS, ZERO_POINT
from thinkdial.engines.local.int8.rounding import bounded_step
from thinkdial.engines.local.int8.storage import Int8Storage
from thinkdial.engines.local.int8.tile import EMITTERS, tile_product
from thinkdial.program import Insert, Peek

pytestmark = pytest.mark.skipif(not EMITTERS, reason="needs an x86 CPU with AVX2")
DEPTH = wide.MOST_DEPTH


@cache
def multiplier(emit, accumulate):
    """From rows and columns of bytes to their product, with sums that start as ones."""
    product = tile_product(accumulate, emit)
    compiled = njit(lambda s, r, p: product(s, 0, r, 0, p, 0, DEPTH, DEPTH, 0, 0))

    def multiply(rows, columns):
        sums = np.ones((ROWS, COLUMNS), np.int32)
        compiled(sums, rows, columns.reshape(COLUMNS, -1, 4).transpose(1, 0, 2).copy())
        return sums

    return multiply


@pytest.mark.parametrize("emit", EMITTERS, ids=lambda emit: emit.__module__.rpartition(".")[2])
@pytest.mark.parametrize("accumulate", [False, True])
def test_each_instruction_set_gives_the_exact_sums(emit, accumulate):
    dice = np.random.default_rng(0)
    rows = dice.integers(0, 256, (ROWS, DEPTH), np.uint8)
    columns = dice.integers(-128, 128, (COLUMNS, DEPTH), np.int8)
    # The extremes, at which a product of bytes would saturate.
    rows[0::QUAD], rows[1::QUAD], columns[0], columns[1] = 255, 0, 127, -128
    found, expected = multiplier(emit, accumulate)(rows, columns), rows.astype(int) @ columns.T
    high, low = np.split(found - expected - accumulate, 2)
    assert not (256 * high + low).any()
    # Only attention's own product may move a part of a sum between a value's two rows.
    assert emit is wide.emit or np.array_equal(found, expected + accumulate)


@given(seed=st.integers(0, 999), density=st.sampled_from([0.03, 0.2, 1]), spread=st.floats(0, 1))
def test_the_bounded_product_is_exact_even_where_rows_and_columns_align(seed, density, spread):
    dice = np.random.default_rng(seed)
    values = dice.normal(1, spread, (COLUMNS, DEPTH)) * (dice.random((COLUMNS, DEPTH)) < density)
    values[:, :2] = 1

    def rounded(rows, limits):
        rows = rows.astype(np.float32)
        steps = [max(abs(row).max() / 127, bounded_step(row, *limits)) for row in rows]
        return np.rint(rows / np.array(steps)[:, None])

    signs = np.resize([[1], [-1]], (COLUMNS, 1))
    columns = rounded(values * signs, bounded.WEIGHT_LIMITS).astype(np.int8)
    rows = (rounded(values[:ROWS], bounded.INPUT_LIMITS) + ZERO_POINT).astype(np.uint8)
    sums = multiplier(bounded.emit, False)(rows, columns)
    assert np.array_equal(sums, rows.astype(int) @ columns.T)


def relative_error(found, expected):
    return float(((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max())


@given(
    rows=st.integers(1, 20),
    outputs=st.integers(20, 99),
    width=st.sampled_from([32, 160, 672]),
    threads=st.integers(1, 3),
)
def test_a_linear_layer_is_close_even_with_outliers(rows, outputs, width, threads):
    torch.set_num_threads(threads)
    torch.manual_seed(rows)
    weight, bias, values = (
        torch.randn(outputs, width),
        torch.randn(outputs),
        torch.randn(rows, width),
    )
    values[:, 3] *= 50
    layer = Int8Linear(weight, bias)
    assert relative_error(layer(values), values @ weight.T + bias) < 0.03
    assert torch.equal(layer(values)[-1:], layer(values[-1:]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_weights_round_as_their_float_copies_do(dtype):
    torch.manual_seed(0)
    weight, values = torch.randn(40, 416).to(dtype), torch.randn(3, 416)
    assert torch.equal(Int8Linear(weight)(values), Int8Linear(weight.float())(values))


def test_the_fused_feed_forward_layer_is_close():
    torch.manual_seed(0)
    gate, up, down, values = (torch.randn(size) for size in [(96, 64), (96, 64), (64, 96), (9, 64)])
    expected = (torch.nn.functional.silu(values @ gate.T) * (values @ up.T)) @ down.T
    assert relative_error(gated_mlp(gate, up, down)(values), expected) < 0.04


@given(
    group=st.sampled_from([1, 4, 7]),
    dim=st.sampled_from([32, 128]),
    lengths=st.lists(st.integers(1, 150), min_size=1, max_size=3),
)
def test_attention_is_close_whatever_the_pages_held_before(group, dim, lengths):
    torch.manual_seed(dim)
    shape = CacheShape(1, 2, dim)
    fast, plain = Int8Storage(shape, 9), FloatStorage(shape, 9, torch.float32, torch.device("cpu"))
    fast._floats[:] = np.nan
    batch = Batch([Segment([0] * n, 0, [8 - i, i, 3 + i]) for i, n in enumerate(lengths)])
    tensors = [torch.randn(sum(lengths), heads, dim) for heads in (2 * group, 2, 2)]
    for storage in fast, plain:
        for page in range(9):
            storage.prepare(page, None)
        storage.begin(batch)
    found, expected = (storage.attend(0, *tensors, dim**-0.5, 0) for storage in (fast, plain))
    assert relative_error(found, expected) < 0.04


@pytest.mark.parametrize("kind", ["smollm3", "llama", "qwen2", "qwen3"])
def test_a_whole_model_is_close_to_float32(tmp_path, kind):
    tiny.make_model(tmp_path, kind, tie_word_embeddings=kind == "smollm3")
    found = {}
    for precision in "auto", "fp32":
        model = thinkdial.load(tmp_path, precision=precision)
        logprobs = found[model.driver.plan.precision] = []

        def read(trace, logprobs=logprobs):
            for token in range(30, 100):
                yield Insert([token])
                logprobs.append((yield Peek(None)).logprobs)

        run_programs(model, ["Why?"], read)
    exact, rounded = np.array(found["fp32"]), np.array(found["int8"])
    assert 0 < (np.exp(exact) * (exact - rounded)).sum(-1).mean() < 0.01


def test_replies_do_not_depend_on_the_batch(opening_folder):
    model = thinkdial.load(opening_folder, precision="int8")
    options = {"seed": 5, "max_tokens": 100}
    together = model.ask_many(QUESTIONS * 5, **options)
    assert together == [model.ask(question, **options) for question in QUESTIONS] * 5


@pytest.mark.parametrize("method", ["full", "guided", "dynasor", "auto"])
def test_guessed_tokens_save_steps_and_change_nothing(opening_folder, pack, monkeypatch, method):
    model = thinkdial.load(opening_folder, pack=pack, precision="int8")
    steps = count_rows(monkeypatch, model)
    # So few tokens are likely that many guesses are right, and many wrong.
    options = {"method": method, "budget": 150, "max_tokens": 400, "seed": 1, "temperature": 1}
    options["logit_bias"] = dict.fromkeys(model.driver.form.encode("two.\n\n"), 30)
    monkeypatch.setattr(model.driver.plan.engine.runner, "free_rows", 8)
    guessed, fewer = model.ask_many(QUESTIONS[:2], **options), len(steps)
    monkeypatch.setattr(model.driver.plan.engine.runner, "free_rows", 1)
    assert model.ask_many(QUESTIONS[:2], **options) == guessed
    assert fewer < 0.9 * (len(steps) - fewer)
