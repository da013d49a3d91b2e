"""symfeat: write features as mathematics, fit a linear model on them, and read the formula."""

from symfeat._errors import DataError, FeatureError, SymfeatError, SymfeatWarning
from symfeat._featuremap import FeatureMap
from symfeat._fit.api import fit
from symfeat._formula.formula import Formula
from symfeat._model.model import Model
from symfeat._solvers.methods import LeastSquares, Sparse

__all__ = [
    "DataError",
    "FeatureError",
    "FeatureMap",
    "Formula",
    "LeastSquares",
    "Model",
    "Sparse",
    "SymfeatError",
    "SymfeatWarning",
    "fit",
]
