"""A likelihood as a sum of squares, so that the profiles and the scan of a step serve any family."""

from dataclasses import dataclass

import numpy as np

from symfeat._caching import cached_property
from symfeat._families.family import Family
from symfeat._fit.equation.problem import Objective
from symfeat._language import nodes
from symfeat._language.nodes import Node
from symfeat._solvers.levenberg_marquardt import Layout

# Near the curve the loss cancels, and Pearson's residual is the same.
_IS_NEAR = "abs({pearson}) < 1e-5"
_RESIDUAL = f"where({_IS_NEAR}, {{pearson}}, sign({{pearson}})*sqrt(2*{{loss}}))"
_SLOPE = f"{{root_curvature}}*where({_IS_NEAR}, 1, {{pearson}}/{_RESIDUAL})"


@dataclass(frozen=True, eq=False)
class Deviance(Objective):
    """The residuals are the signed roots of each row's deviance, so no constant enters linearly."""

    family: Family

    @cached_property
    def residual(self) -> Node:
        return self._weighted(_RESIDUAL)

    @cached_property
    def jacobian(self) -> tuple[Node, ...]:
        slope = self._weighted(_SLOPE)
        return tuple(own if own is nodes.ZERO else nodes.product([slope, own]) for own in self.separable.jacobian())

    def columns(self, with_slopes: bool) -> tuple[tuple[Node, ...], Layout]:
        slopes = self.jacobian if with_slopes else ()
        places = np.array([(0, i) for i in range(len(slopes))], np.int64).reshape(-1, 2)
        return (self.residual, *slopes), Layout(0, len(self.start), places)

    def _weighted(self, template: str) -> Node:
        family = self.family
        parts = {"pearson": family.pearson_residual, "loss": family.loss, "root_curvature": family.root_curvature}
        expression = template.format(**{name: f"({part})" for name, part in parts.items()})
        return nodes.product([self.sample.root_weight, family.node(expression, self.separable.right, self.target)])
