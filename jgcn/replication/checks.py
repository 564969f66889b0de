"""The rule that turns measurements into a verdict. It is the same for every claim."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.stats
from numpy.typing import ArrayLike

SUPPORTED, OPEN, CONTRADICTED = "supported", "open", "contradicted"
RULE = (
    "A claim is a list of comparisons. Each takes the difference of its two sides seed by seed, "
    "and the 95 % t confidence interval of its mean. It is supported if the interval lies on the "
    "claimed side of 0, contradicted if on the other, and otherwise open. The claim holds if all "
    "are supported. It does not hold if none is, or if more are contradicted than supported. "
    "Otherwise it holds partly."
)


class Check(NamedTuple):
    """A comparison, as it is shown."""

    statement: str
    paper: str
    ours: str
    interval: str
    outcome: str


def greater(statement: str, more: ArrayLike, less: ArrayLike, paper: str = "") -> Check:
    """Whether `more` exceeds `less`. Each is [seeds], or one number that no seed affects.

    A seed whose run diverged on either side is left out.
    """
    differences = np.asarray(more, float) - np.asarray(less, float)
    if differences.ndim == 0:
        low = high = float(differences)
    else:
        low, high = interval(differences[np.isfinite(differences)])
    outcome = SUPPORTED if low > 0 else CONTRADICTED if high < 0 else OPEN
    span = f"{low:.3g} to {high:.3g}" if np.isfinite(low) else "too few seeds"
    span = f"{low:.3g}" if low == high else span
    return Check(statement, paper, f"{spread(more)} vs {spread(less)}", span, outcome)


def interval(values: np.ndarray) -> tuple[float, float]:
    if len(values) < 2:
        return -np.inf, np.inf
    low, high = scipy.stats.t.interval(0.95, len(values) - 1)
    error = values.std(ddof=1) / np.sqrt(len(values))
    return values.mean() + low * error, values.mean() + high * error


def verdict(checks: Sequence[Check]) -> tuple[str, str]:
    """Returns the verdict, and the count behind it."""
    counts = Counter(check.outcome for check in checks)
    tally = ", ".join(f"{counts[o]} {o}" for o in (SUPPORTED, OPEN, CONTRADICTED) if counts[o])
    if counts[SUPPORTED] == len(checks):
        return "holds", tally
    fails = not counts[SUPPORTED] or counts[CONTRADICTED] > counts[SUPPORTED]
    return "does not hold" if fails else "partly", tally


def spread(values: ArrayLike, digits: str = ".3g") -> str:
    """The mean ± the population standard deviation over the seeds that finished."""
    numbers = np.asarray(values, float)
    if numbers.ndim == 0:
        return f"{numbers:.4g}"
    if not (finite := numbers[np.isfinite(numbers)]).size:
        return "diverged"
    return f"{finite.mean():{digits}} ± {finite.std():{digits.replace('3g', '2g')}}"
