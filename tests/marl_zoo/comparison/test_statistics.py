import itertools

import numpy as np
import pytest
from scipy import stats

from marl_zoo.comparison.statistics import (
    Sample,
    interquartile_mean,
    probability_of_improvement,
    quartile_curves,
)


def middle_half(values):
    cut = len(values) // 4
    kept = sorted(values)[cut : len(values) - cut]
    return sum(kept) / len(kept)


@pytest.mark.parametrize("seeds", [1, 2, 3, 4, 5, 8, 11])
def test_the_interquartile_mean_is_the_mean_of_the_middle_half(seeds):
    scores = np.random.default_rng(seeds).normal(size=seeds).tolist()
    estimate = interquartile_mean(scores)
    assert estimate.value == pytest.approx(middle_half(scores))
    assert (estimate.interval is None) == (seeds < 3)
    assert interquartile_mean(scores[::-1]) == estimate


def test_three_seeds_give_students_interval():
    scores = [1.0, 2.5, 7.0]
    exact = stats.ttest_1samp(scores, 0).confidence_interval()
    assert np.ptp(interquartile_mean(scores).interval) == pytest.approx(np.ptp(exact), rel=0.02)


def test_the_standard_error_is_that_of_every_possible_resample():
    scores = [0.2, 0.9, 1.0, 1.4, 5.0]
    error = np.std([middle_half(draw) for draw in itertools.product(scores, repeat=5)])
    margin = stats.t.ppf(0.975, 4) * error * (5 / 4) ** 0.5
    assert np.ptp(interquartile_mean(scores).interval) / 2 == pytest.approx(margin, rel=0.03)


def test_the_probability_of_improvement_is_the_mann_whitney_statistic():
    ours, theirs = np.random.default_rng(0).integers(5, size=(2, 7)).tolist()
    chance = probability_of_improvement([(Sample(ours), Sample(theirs[:5]))])
    assert chance.value == pytest.approx(stats.mannwhitneyu(ours, theirs[:5]).statistic / 35)
    reverse = probability_of_improvement([(Sample(theirs[:5]), Sample(ours))])
    assert reverse.interval == pytest.approx([1 - end for end in reversed(chance.interval)])


@pytest.mark.parametrize("wins", range(6))
def test_against_a_fixed_player_the_interval_is_wilsons(wins):
    ours = Sample([1.0] * wins + [-1.0] * (5 - wins))
    chance = probability_of_improvement([(ours, Sample([0.0], fixed=True))])
    wilson = stats.binomtest(wins, 5).proportion_ci(method="wilson")
    assert chance.interval == pytest.approx(tuple(wilson))


def test_three_wins_in_three_are_not_certainty_and_two_give_no_interval():
    assert probability_of_improvement([(Sample([4, 5, 6]), Sample([1, 2, 3]))]).interval[0] < 0.6
    assert probability_of_improvement([(Sample([4, 5]), Sample([1, 2, 3]))]) == (1, None)


def test_every_environment_counts_equally():
    won, lost = (Sample([2] * 9), Sample([1] * 9)), (Sample([0] * 3), Sample([1] * 3))
    assert probability_of_improvement([won, lost]).value == 0.5


def test_curves_are_summarised_by_their_quartiles():
    x = np.array([1.0, 2.0])
    grid, bands = quartile_curves([(x, level * x) for level in (1, 2, 3, 4, 100)])
    assert grid.tolist() == [1, 2]
    assert bands.tolist() == [[2, 4], [3, 6], [4, 8]]
    grid, bands = quartile_curves([(x, x), (x + 0.5, x)])
    assert grid.tolist() == [1.5, 2, 2.5]
    assert bands[1].tolist() == [1.25, 1.75, 2]


def coverage(distribution, seeds, trials):
    """How often each 95% interval holds the true value."""
    random = np.random.default_rng(seeds)
    true_mean = distribution.expect(lb=distribution.ppf(0.25), ub=distribution.ppf(0.75)) * 2
    shift = distribution.std()
    true_chance = distribution.expect(lambda x: distribution.cdf(x + shift))
    held = []
    for ours, theirs in distribution.rvs((trials, 2, seeds), random_state=random):
        low, high = interquartile_mean(ours).interval
        least, most = probability_of_improvement([(Sample(ours + shift), Sample(theirs))]).interval
        held.append((low <= true_mean <= high, least <= true_chance <= most))
    return np.mean(held, axis=0)


@pytest.mark.parametrize("seeds", [3, 5])
def test_intervals_cover_the_truth_at_about_their_stated_rate(seeds):
    of_mean, of_chance = coverage(stats.norm(), seeds, 400)
    assert 0.92 <= of_mean <= 0.99
    assert of_chance >= 0.92


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("shape", ["norm", "uniform", "expon"])
def test_coverage_holds_for_other_shapes(shape, seeds):
    of_mean, of_chance = coverage(getattr(stats, shape)(), seeds, 2000)
    print(f"{shape}, {seeds} seeds: mean {of_mean:.3f}, probability {of_chance:.3f}")
    assert 0.9 <= of_mean <= 0.99
    assert of_chance >= 0.92
