"""One rule from per-seed scores to a verdict, the same for every claim."""

from collections.abc import Sequence
from enum import StrEnum
from statistics import fmean
from typing import NamedTuple

from scipy import stats

from marl_zoo.comparison.statistics import MIN_SEEDS, Sample

MARGINS = {"mlu_ratio": 0.01, "win_rate": 0.05}
RETURN_MARGIN = 0.05
"""Returns have no scale of their own, so this is a share of the rival's."""


class Verdict(StrEnum):
    HOLDS = "holds here"
    FAILS = "does not hold here"
    UNDECIDED = "undecided at this budget"


class Lead(NamedTuple):
    """How much better our mean is than the rival's, with its 95% interval."""

    value: float
    low: float
    high: float
    margin: float
    """The least difference that matters."""

    def beats(self) -> Verdict:
        if self.low > 0 and self.value >= self.margin:
            return Verdict.HOLDS
        return Verdict.FAILS if self.high < self.margin else Verdict.UNDECIDED

    def keeps_up(self) -> Verdict:
        if self.low > -self.margin:
            return Verdict.HOLDS
        behind = self.high < 0 and self.value <= -self.margin
        return Verdict.FAILS if behind else Verdict.UNDECIDED


def lead(ours: Sample, theirs: Sample, metric: str) -> Lead | None:
    """Welch's interval, or Student's against a rule. None with too few seeds."""
    if any(len(sample.scores) < MIN_SEEDS for sample in (ours, theirs) if not sample.fixed):
        return None
    rival = fmean(theirs.scores)
    value, margin = fmean(ours.scores) - rival, MARGINS.get(metric, RETURN_MARGIN * abs(rival))
    if len(set(ours.scores)) == len(set(theirs.scores)) == 1:
        return Lead(value, value, value, margin)
    if theirs.fixed:
        test = stats.ttest_1samp([score - rival for score in ours.scores], 0)
    else:
        test = stats.ttest_ind(ours.scores, theirs.scores, equal_var=False)
    low, high = test.confidence_interval()
    return Lead(value, low, high, margin)


def of_all(verdicts: Sequence[Verdict]) -> Verdict:
    """A claim about several rivals holds only if it holds against each."""
    if Verdict.FAILS in verdicts:
        return Verdict.FAILS
    return Verdict.HOLDS if set(verdicts) == {Verdict.HOLDS} else Verdict.UNDECIDED
