"""Whether a small network may stand in for its teacher, judged on the validation windows of known radios."""

import math
from dataclasses import dataclass

import numpy as np

from radioprint.scoring.scorer import Labels, Scorer, group_means
from radioprint.scoring.tails import Floats


@dataclass(frozen=True)
class Agreement:
    windows: int
    accuracy: float
    teacher_accuracy: float
    standard_error: float
    """Of the difference between the two accuracies."""
    same_radio: float
    """The share of windows for which both name the same radio."""
    output_error: float
    """The squared difference of their outputs, as a share of the teacher's variance."""
    scatter: float
    """The share of that variance which lies between the windows of one radio."""

    @classmethod
    def of(cls, small: Floats, teacher: Floats, scorer: Scorer, truth: Labels) -> "Agreement":
        """From the two networks' outputs, with each window judged alone."""
        named = [
            scorer.score(scorer.evidence(outputs), np.ones_like(truth, np.int64)).nearest
            for outputs in (small, teacher)
        ]
        ours, theirs = (nearest == truth for nearest in named)
        variance, radio = max(teacher.var(0).mean(), 1e-30), np.unique(truth, return_inverse=True)[1]
        return cls(
            windows=len(truth),
            accuracy=float(ours.mean()),
            teacher_accuracy=float(theirs.mean()),
            standard_error=math.sqrt((ours != theirs).sum()) / len(truth),
            same_radio=float(np.mean(named[0] == named[1])),
            output_error=float(np.square(small - teacher).mean() / variance),
            scatter=float(np.square(teacher - group_means(teacher, radio)[radio]).mean() / variance),
        )

    def holds(self, *, fall: float, output_error: float) -> bool:
        """Accuracy may be lower by `fall` and by chance, which is taken as two standard errors."""
        lowest = self.teacher_accuracy - fall - 2 * self.standard_error
        return self.accuracy >= lowest and self.output_error <= output_error

    def __str__(self) -> str:
        return (
            f"on {self.windows} validation windows it names {self.accuracy:.1%} rightly, against "
            f"{self.teacher_accuracy:.1%}, and its outputs differ by {self.output_error:.1%} of their variance"
        )
