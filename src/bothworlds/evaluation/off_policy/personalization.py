"""The cross-fitted value of a personalised policy against the best single arm.

Each fold's rows are scored with a policy that was fitted on the other folds. The policy regresses
doubly robust scores on terms of the context, which forward selection admits only if they are
significant after Bonferroni's correction. If none is, the policy is the best single arm.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl

from bothworlds.core.text import format_names
from bothworlds.evaluation.blocks import find_common_rows
from bothworlds.evaluation.inference.formatting import choose_number_format
from bothworlds.evaluation.inference.lifts import Interval
from bothworlds.evaluation.inference.sums import divide_or_zero
from bothworlds.evaluation.off_policy.features import build_terms
from bothworlds.tables import Log

FOLD_COUNT = 5
BLOCK_ROWS = 2**14
MAX_ARMS = 50
MIN_PLAYS = 20
MAX_SELECTED_TERMS = 40
SELECTION_ALPHA = 0.1


@dataclass(frozen=True)
class Personalization:
    """Whether choosing the arm from the context would beat the best single arm.

    Attributes:
        is_beneficial: Whether `interval` shows that the personalised policy is better.
        value: The personalised policy's mean outcome.
        best_arm: The best single arm.
        best_arm_value: The mean outcome of the best single arm.
        difference: `value - best_arm_value`.
        interval: An asymptotic confidence interval of `difference`, for one look. It ends at 0 if
            no feature was selected, since the policy is then a single arm.
        terms: The terms of the context that most folds selected.
        allocation: The fraction of rows that the personalised policy gives to each arm.
        text: The answer, in a sentence or two.
    """

    is_beneficial: bool
    value: float
    best_arm: str
    best_arm_value: float
    difference: float
    interval: Interval
    terms: list[str]
    allocation: dict[str, float]
    text: str


def estimate_personalization(log: Log, arms: list[str], level: float) -> Personalization:
    """Compare the two policies over `arms`, on the rows in which all of them were eligible."""
    log = _select_common_rows(log, arms)
    assert log.context is not None
    terms = build_terms(log.context)
    folds = np.random.default_rng(0).permutation(len(log.played)) % FOLD_COUNT
    scores, gram = _compute_scores(log, terms, folds)

    sign = -1 if log.losses else 1
    advantages = sign * (scores - scores.mean(axis=1, keepdims=True))
    products, squares = np.zeros((2, FOLD_COUNT, len(terms) + 1, len(log.arms)))
    for fold, rows, design in _iterate_design(log.context, terms, folds):
        products[fold] += design.T @ advantages[rows].astype(np.float32)
        squares[fold] += (design**2).T @ (advantages[rows] ** 2).astype(np.float32)
    training = [sums.sum(axis=0) - sums for sums in (gram, products, squares)]
    coefficients = np.array([_fit_forward_selection(*sums) for sums in zip(*training, strict=True)])
    best = int(advantages.sum(axis=0).argmax())
    chosen = np.full_like(folds, best)
    for fold, rows, design in _iterate_design(log.context, terms, folds):
        if coefficients[fold, 1:].any():
            chosen[rows] = (design @ coefficients[fold]).argmax(axis=1)

    personal = scores[np.arange(len(folds)), chosen]
    gains = sign * (personal[:, None] - scores)
    means, errors = gains.mean(axis=0), gains.std(axis=0, ddof=1) / np.sqrt(len(folds))
    # The gain over the best arm is the least of the gains. Its lower limit needs no correction
    # (an intersection-union test), and its upper limit has Bonferroni's.
    tail = (1 - level) / 2
    low = (means + NormalDist().inv_cdf(tail) * errors).min()
    high = (means - NormalDist().inv_cdf(tail / len(means)) * errors).min()
    difference, is_beneficial = float(sign * means[best]), bool(low > 0)
    interval = (float(low), float(high)) if sign > 0 else (float(-high), float(-low))
    selection_counts = Counter(
        dict(zip(terms, coefficients[:, 1:].any(axis=2).sum(0), strict=True))
    )
    selected = [term for term, count in selection_counts.most_common() if count > FOLD_COUNT / 2]
    values, best_arm = [personal.mean(), scores[:, best].mean()], log.arms[best]

    numbers = choose_number_format(values, [high - low], bool(np.isin(log.outcomes, (0, 1)).all()))
    text = (
        f"{'Personalising would pay' if is_beneficial else 'No gain from personalising is shown'}: "
        f"a policy that uses the context has {numbers.format_value(values[0])} against "
        f"{numbers.format_value(values[1])} for always playing {best_arm!r}, a difference of "
        f"{numbers.format_difference(difference, interval)}. "
    )
    text += (
        f"It uses {format_names(selected, 5)}." if selected else "No feature changes the best arm."
    )
    allocation = np.bincount(chosen, minlength=len(log.arms)) / len(chosen)
    return Personalization(
        is_beneficial,
        float(values[0]),
        best_arm,
        float(values[1]),
        difference,
        interval,
        selected,
        dict(zip(log.arms, allocation.tolist(), strict=True)),
        text,
    )


def _select_common_rows(log: Log, arms: list[str]) -> Log:
    if not 2 <= len(arms) <= MAX_ARMS:
        raise ValueError(f"context needs 2 to {MAX_ARMS} arms, not {len(arms):,}")
    log = log.take(find_common_rows(log, [log.arms.index(arm) for arm in arms])).select_arms(arms)
    plays = np.bincount(log.played, minlength=len(arms))
    if plays.min() < MIN_PLAYS:
        raise ValueError(
            f"context needs {MIN_PLAYS} rows of each arm in which all arms were eligible, but "
            f"{log.arms[plays.argmin()]!r} has {plays.min()}"
        )
    return log


def _iterate_design(
    context: pl.DataFrame, terms: dict[str, pl.Expr], folds: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield a fold, some of its rows, and their design matrix with the intercept first."""
    expressions = [pl.repeat(1.0, pl.len()), *terms.values()]
    named = [term.cast(pl.Float32).alias(str(index)) for index, term in enumerate(expressions)]
    for fold in range(FOLD_COUNT):
        indices = np.flatnonzero(folds == fold)
        for rows in np.array_split(indices, len(indices) // BLOCK_ROWS + 1):
            yield fold, rows, context[rows].select(named).to_numpy()


def _compute_scores(
    log: Log, terms: dict[str, pl.Expr], folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows x arms doubly robust scores, and each fold's Gram matrix."""
    assert log.context is not None
    weights, size = 1 / log.probabilities, len(terms) + 1
    weights *= (len(folds) / np.bincount(log.played, weights))[log.played]
    means = np.bincount(log.played, weights * log.outcomes) / len(folds)
    residuals = log.outcomes - means[log.played]
    gram, products = np.zeros((FOLD_COUNT, size, size)), np.zeros((FOLD_COUNT, size, 1))
    for fold, rows, design in _iterate_design(log.context, terms, folds):
        gram[fold] += design.T @ design
        products[fold, :, 0] += design.T @ residuals[rows].astype(np.float32)
    # The outcome model is each arm's mean plus a ridge regression that the arms share.
    penalty = 5 * size * np.eye(size)
    shared = np.linalg.solve(gram.sum(axis=0) - gram + penalty, products.sum(axis=0) - products)
    predictions = np.empty(len(folds))
    for fold, rows, design in _iterate_design(log.context, terms, folds):
        predictions[rows] = design @ shared[fold, :, 0].astype(np.float32)
    scores = predictions[:, None] + means
    scores[np.arange(len(folds)), log.played] += weights * (residuals - predictions)
    return scores, gram


def _fit_forward_selection(
    gram: np.ndarray, products: np.ndarray, squares: np.ndarray
) -> np.ndarray:
    """Return terms x arms coefficients from X'X, X'A and (X²)'A², for the advantages A."""
    from scipy.special import chdtri

    term_count, arm_count = products.shape
    threshold = chdtri(arm_count - 1, SELECTION_ALPHA / term_count)
    # Each term's own variance estimate keeps rare levels and skewed outcomes from being selected.
    noise = divide_or_zero(squares, gram.diagonal()[:, None])
    selected, coefficients = [0], np.zeros_like(products)
    for _ in range(MAX_SELECTED_TERMS):
        projection = np.linalg.solve(gram[np.ix_(selected, selected)], gram[selected])
        norms = gram.diagonal() - (gram[selected] * projection).sum(axis=0)
        norms[norms < 1e-3 * gram.diagonal()] = 0  # collinear with the selected terms
        correlations = products - projection.T @ products[selected]
        statistics = divide_or_zero(correlations**2, noise * norms[:, None]).sum(axis=1)
        if statistics.max() * (arm_count - 1) / arm_count < threshold:
            break
        selected.append(int(statistics.argmax()))
    coefficients[selected] = np.linalg.solve(gram[np.ix_(selected, selected)], products[selected])
    return coefficients
