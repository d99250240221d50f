"""The length distribution against SciPy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from thinkdial.fit import scores
from thinkdial.pack.gamma import Gamma


def gamma(shape, mean):
    return Gamma.around(*torch.tensor([[mean], [shape]], dtype=torch.float64))


@given(st.floats(3, 900), st.floats(1, 9), st.floats(0.7, 9))
def test_density_cdf_and_survival(shape, mean, y):
    ours, theirs = gamma(shape, mean), stats.gamma(shape, scale=mean / shape)
    at = torch.tensor([y], dtype=torch.float64)
    assert ours.log_density(at).item() == pytest.approx(theirs.logpdf(y), abs=1e-6)
    x = y * shape / mean
    if x < shape:
        series = np.log(special.hyp1f1(1, shape + 1, x))
        exact = shape * np.log(x) - x - special.gammaln(shape + 1) + series
        assert ours.log_cdf(y).item() == pytest.approx(exact, abs=0.01)
    if theirs.sf(y) > 1e-100:
        assert ours.log_survival(at).item() == pytest.approx(theirs.logsf(y), abs=0.01)


def test_censored_fitting_recovers_the_true_lengths():
    logs = torch.from_numpy(np.random.default_rng(0).gamma(60, 7 / 60, 3000))
    labels = {
        "remaining": logs.clamp(max=7.1).expm1(),
        "censored": logs > 7.1,
        "positions": torch.full((3000,), 400),
    }
    fitted = scores.position_baseline(labels, labels)
    assert (fitted.shape / fitted.rate)[0].item() == pytest.approx(7, abs=0.06)
    assert scores.coverage(
        gamma(60, 7).sharpened(torch.ones(3000)),
        labels | {"remaining": logs.expm1(), "censored": logs > 99},
    ) == pytest.approx(0.8, abs=0.03)
    assert scores.best_sharpness(fitted.sharpened(4), labels) == pytest.approx(0.25, rel=0.1)
