"""How well predicted lengths match held-out ones, allowing for traces that were cut off."""

import numpy as np
import torch
from scipy import optimize, stats
from torch import Tensor

from thinkdial.fit.examples import Batch
from thinkdial.pack.gamma import Gamma
from thinkdial.pack.predictors import gamma_from


def log_likelihoods(predicted: Gamma, labels: Batch) -> Tensor:
    return predicted.log_likelihood(labels["remaining"], labels["censored"])


def best_sharpness(predicted: Gamma, labels: Batch) -> float:
    """The factor on the Gammas' shapes under which these examples are likeliest."""

    def loss(log_factor: float) -> float:
        return -float(log_likelihoods(predicted.sharpened(np.exp(log_factor)), labels).mean())

    found = optimize.minimize_scalar(loss, bounds=(-3, 1), options={"xatol": 0.01})
    return float(np.exp(found.x))


def coverage(predicted: Gamma, labels: Batch) -> float:
    """The share of lengths inside their central 80% interval, by Kaplan-Meier."""
    ranks = predicted.log_cdf(labels["remaining"].double().log1p()).exp().numpy()
    sample = stats.CensoredData.right_censored(ranks, labels["censored"].numpy())
    low, high = stats.ecdf(sample).cdf.evaluate([0.1, 0.9])
    return float(high - low)


def covering_sharpness(predicted: Gamma, labels: Batch) -> float:
    """The factor under which the 80% interval covers 80%. The likeliest one is too narrow."""
    factors = np.geomspace(0.05, 3, 120)
    misses = [abs(coverage(predicted.sharpened(factor), labels) - 0.8) for factor in factors]
    return float(factors[np.argmin(misses)])


def position_baseline(training: Batch, held_out: Batch) -> Gamma:
    """The best Gamma whose mean and shape are cubics in the logarithm of the position."""

    def powers(labels: Batch) -> Tensor:
        return (labels["positions"].double().log1p()[:, None] / 3 - 2) ** torch.arange(4)

    weights = torch.zeros(4, 2, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=60, line_search_fn="strong_wolfe")
    features = powers(training)

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = -log_likelihoods(gamma_from(features @ weights), training).mean()
        value.backward()
        return value

    optimiser.step(loss)
    return gamma_from(powers(held_out) @ weights.detach())


def area_under_curve(scores: Tensor, verdicts: Tensor) -> float | None:
    right, wrong = scores[verdicts == 1].numpy(), scores[verdicts == 0].numpy()
    if not (len(right) and len(wrong)):
        return None
    return round(float(stats.mannwhitneyu(right, wrong).statistic) / (len(right) * len(wrong)), 4)
