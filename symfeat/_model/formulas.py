"""The `Formula` of a fitted model, with the errors of the numbers that it prints."""

import contextlib
import dataclasses
import functools
import math

import numpy as np

from symfeat._families.gaussian import Gaussian
from symfeat._formula.folding import Folding
from symfeat._formula.formula import Formula
from symfeat._formula.lines import offset_lines
from symfeat._formula.plus_minus import Errors
from symfeat._formula.sums import ALL_DIGITS, SHORT, Score
from symfeat._formula.template import Template
from symfeat._language import nodes
from symfeat._language.functions import CONDITIONS
from symfeat._model.estimates import Estimates
from symfeat._model.fitted import Constants, Fitted
from symfeat._solvers.linalg import upper_factor, upper_inverse

_MOST_WITH_TOLERANCE = 2_000  # weights; it may save a digit, at a cost that is cubic
_STEPS = {*CONDITIONS, "floor", "ceil", "sign", "mod", "where", "atan2"}  # at which a curve may jump


def formula_of(fitted: Fitted) -> Formula:
    template = _template(fitted)
    scores = fitted.linear.scores if template is None else (Score(template, template, template, template),)
    offsets, find_errors = fitted.plan.offsets, functools.partial(_errors, fitted, template)
    if offsets and len(fitted.family.classes) == 2:
        scores = (dataclasses.replace(scores[0], boundary=scores[0].shortest()),)
    lines = offset_lines(fitted.family.lines(fitted.target), offsets)
    folding = Folding(fitted.plan.blocks, fitted.smoothing.rounding) if fitted.smoothing else None
    return Formula(lines, scores, fitted.plan.inputs, fitted.domain, find_errors, folding, offsets)


def _template(fitted: Fitted) -> Template | None:
    """The user's own form, unless it cancels so much that only another can keep the fit."""
    if (constants := fitted.constants) is None:
        return None
    template = Template((constants.right,), tuple(constants.values.tolist()), constants.rounding)
    other = fitted.linear.scores[0].shortest()
    if not template.keeps_fit(template.digits) and other.errors and other.keeps_fit(other.digits):
        return None
    low, high = fitted.domain.target_range or (0.0, 0.0)
    if not fitted.knows_sigma and (fitted.report.rmse or 0.0) < 1e-14 * (high - low):
        # An exact law prints as one: what is within a few errors of 0 is only rounding.
        values = np.where(np.abs(constants.values) < 10 * Estimates.of(fitted).errors, 0.0, constants.values)
        return dataclasses.replace(template, weights=tuple(values.tolist()))
    return dataclasses.replace(template, own_digits=_own_digits(constants, _allowed_change(fitted), template.digits))


def _own_digits(constants: Constants, share: float, common: int) -> tuple[int, ...]:
    """The digits of each constant, where one needs far more than the others, as the place of a narrow peak does.

    Each may move by an equal part of the allowed change. That is judged by the slopes, which miss a jump.
    """
    moving = {node for node in nodes.postorder([constants.right]) if node.op == "parameter"}
    for node in nodes.postorder([constants.right]):
        if moving.intersection(node.args):
            moving.add(node)
    if common <= SHORT or any(constants.undetermined) or any(node.op in _STEPS for node in moving):
        return ()
    with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        effects = np.hypot.reduce(upper_inverse(upper_factor(constants.factor.T)).T, axis=0)
        place = np.floor(np.log10(2 * share / (len(effects) * effects)))
        digits = np.maximum(np.floor(np.log10(np.abs(constants.values))) - place + 1, 3)
        if digits.max() <= ALL_DIGITS and digits.min() <= common - 2 and digits.mean() < common:
            return tuple(digits.astype(int).tolist())
    return ()


def _errors(fitted: Fitted, template: Template | None) -> tuple[tuple[Errors, ...], ...]:
    """The errors of each form that has any, for each score."""
    body, share = fitted.linear, _allowed_change(fitted)
    if template is not None and fitted.constants is not None:
        own = Estimates.of(fitted)
        tolerance = share * own.factor(list(range(len(own.names)))) if share else None
        # An exact fit has no covariance either, but its constants are determined.
        fixed = np.flatnonzero(np.array(fitted.constants.undetermined) & ~fitted.constants.factor.any(axis=1))
        return ((Errors(template.terms, own.errors, tolerance, tuple(fixed.tolist())),),)
    if body.uncertainty is None or fitted.is_biased:
        return ()
    # Only least squares has a tolerance, and it has one score.
    is_cheap = body.weights.size <= _MOST_WITH_TOLERANCE and len(body.uncertainty.parts) == 1
    tolerance = share * body.uncertainty.of_weights if share and is_cheap else None
    found, errors = [], np.split(body.uncertainty.errors, len(body.scores))
    for score, sizes, printed in zip(body.scores, errors, body.printed_errors, strict=True):
        plain = Errors(score.plain.terms, sizes, tolerance)
        found.append((plain,) if printed is None else (plain, Errors(score.shortest().terms, printed)))
    return tuple(found)


def _allowed_change(fitted: Fitted) -> float:
    """The norm, in standard errors, of a change in the weights that keeps a least-squares fit; 0 for other fits."""
    if not isinstance(fitted.method.family, Gaussian) or fitted.method.penalised:
        return 0.0
    # That is 5% of the residuals' norm, or a quarter of it under sample weights, which the model does not remember.
    return 0.25 * 0.05 * math.sqrt(max(fitted.residual_df if fitted.report.chi2 is None else fitted.report.chi2, 0))
