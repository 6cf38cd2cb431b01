"""What a few seeds say about an agent. The estimators are those of Agarwal et al. (2021).

The intervals are not theirs: with 3 to 5 seeds a 95% percentile bootstrap holds the true value
only 70 to 90% of the time, and shrinks to a point when one agent wins every pairing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, special, stats

MIN_SEEDS = 3
RESAMPLES = 10_000
UPPER_QUANTILE = 0.975

Array = NDArray[np.float64]


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None = None
    """95%. None where there are too few seeds, or where nothing depends on a seed."""


class Sample(NamedTuple):
    """One score per seed, higher being better, or the one score of a `fixed` player."""

    scores: Sequence[float]
    fixed: bool = False


def interquartile_mean(scores: ArrayLike) -> Estimate:
    """The mean of the middle half, with a bootstrap standard error and Student's t."""
    # Sorted, so that the order of the seeds cannot move the interval.
    values = np.sort(np.asarray(scores, dtype=float))
    seeds, centre = len(values), float(stats.trim_mean(values, 0.25))
    if seeds < MIN_SEEDS:
        return Estimate(centre)
    resamples = np.random.default_rng(0).choice(values, (RESAMPLES, seeds))
    # Resampling understates a variance by (n - 1) / n.
    variance = stats.trim_mean(resamples, 0.25, axis=1).var() * seeds / (seeds - 1)
    margin = float(special.stdtrit(seeds - 1, UPPER_QUANTILE) * np.sqrt(variance))
    return Estimate(centre, (centre - margin, centre + margin))


def probability_of_improvement(tasks: Sequence[tuple[Sample, Sample]]) -> Estimate:
    """The chance that a run of the first beats a run of the second, averaged over tasks.

    A tie counts half. The interval is Newcombe's (2006, method 5) score interval for the
    Mann-Whitney statistic, which against a fixed player is Wilson's for a proportion.
    """
    margins = [np.subtract.outer(ours.scores, theirs.scores) for ours, theirs in tasks]
    observed = float(np.mean([(np.sign(margin).mean() + 1) / 2 for margin in margins]))
    seeded = [len(sample.scores) for pair in tasks for sample in pair if not sample.fixed]
    if min(seeded, default=0) < MIN_SEEDS:
        return Estimate(observed)

    def beyond_interval(chance: float) -> float:
        variance = sum(_variance(chance, *pair) for pair in tasks) / len(tasks) ** 2
        return float((chance - observed) ** 2 - special.ndtri(UPPER_QUANTILE) ** 2 * variance)

    inside = min(max(observed, 1e-9), 1 - 1e-9)
    low, high = (
        end if observed == end else float(optimize.brentq(beyond_interval, end, inside))
        for end in (0.0, 1.0)
    )
    return Estimate(observed, (low, high))


def _variance(chance: float, ours: Sample, theirs: Sample) -> float:
    m, n = len(ours.scores), len(theirs.scores)
    variance = chance * (1 - chance) / (m * n)
    if ours.fixed or theirs.fixed:
        return variance
    overlap = (1 - chance) / (2 - chance) + chance / (1 + chance)
    return variance * (1 + ((m + n) / 2 - 1) * overlap)


def quartile_curves(curves: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Points x, and the 25th, 50th and 75th percentiles [3, x], from when all curves have begun.

    A curve that ends before the others keeps its last value.
    """
    grid = np.unique(np.concatenate([x for x, _ in curves]))
    grid = grid[grid >= max(x[0] for x, _ in curves)]
    return grid, np.percentile([np.interp(grid, x, y) for x, y in curves], [25, 50, 75], axis=0)
