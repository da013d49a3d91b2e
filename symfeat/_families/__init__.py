"""The methods that users choose between, and the family of each: its loss, link, check of the target and metric."""

from symfeat._errors import SymfeatError, nearest
from symfeat._families.binomial import Logistic
from symfeat._families.gamma import Gamma
from symfeat._families.gaussian import KernelRidge, LeastSquares, Sparse
from symfeat._families.huber import Huber
from symfeat._families.method import Method
from symfeat._families.negative_binomial import NegativeBinomial
from symfeat._families.poisson import Poisson
from symfeat._families.quantile import Quantile
from symfeat._families.threshold import Perceptron
from symfeat._families.tweedie import Tweedie

METHODS: tuple[type[Method], ...] = (
    LeastSquares,
    Sparse,
    Logistic,
    Poisson,
    NegativeBinomial,
    Gamma,
    Tweedie,
    Huber,
    Quantile,
    Perceptron,
    KernelRidge,
)
BY_NAME = {kind.cli_name: kind for kind in METHODS if kind.cli_name}
_OTHER_NAMES = {  # as R and statsmodels have them
    **dict.fromkeys(("binomial", "multinomial", "softmax", "logit"), "logistic"),
    **dict.fromkeys(("gaussian", "ols"), "least-squares"),
    **dict.fromkeys(("nb", "negbin"), "negative-binomial"),
    "quasipoisson": "tweedie",
    "rlm": "huber",
    "median": "quantile",
}


def as_method(method: object) -> Method:
    """A name stands for that method with its defaults."""
    if isinstance(method, str):
        if method.lower() not in BY_NAME:
            ours = _OTHER_NAMES.get(method.lower()) or nearest(method, BY_NAME)
            guess = f"Did you mean {ours!r}? " if ours else ""
            raise SymfeatError(f"There is no method {method!r}. {guess}The names are {', '.join(map(repr, BY_NAME))}.")
        return BY_NAME[method.lower()]()
    if not isinstance(method, METHODS):
        names = ", ".join(f"{kind.__name__}()" for kind in METHODS)
        raise SymfeatError(f"method must be one of {names}, not {method!r}.")
    return method
