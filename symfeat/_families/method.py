"""A method is a family with a user's options, such as `Logistic(l2=1)`. Its class decides which solver fits it."""

from dataclasses import dataclass, fields
from typing import ClassVar, Literal

from symfeat._checks import check_amount, check_choice
from symfeat._errors import SymfeatError
from symfeat._families.family import Family

Strength = float | Literal["cv"]  # of a penalty


def check_strength(name: str, value: object, *, positive: bool = False) -> None:
    if not isinstance(value, str):
        check_amount(name, value, positive=positive)
    elif value != "cv":
        raise SymfeatError(f'{name} must be a finite number, or "cv" to choose it by cross-validation, not {value!r}.')


@dataclass(frozen=True, kw_only=True, repr=False)
class Method:
    family: ClassVar[Family]
    cli_name: ClassVar[str | None] = None  # at the command line, if it is offered there
    takes_offset: ClassVar[bool] = True
    takes_sigma: ClassVar[bool] = False
    has_errors: ClassVar[bool] = True  # standard errors, that is
    has_large_matrices: ClassVar[bool] = False  # even with few terms
    selects_terms: ClassVar[bool] = False

    @property
    def penalised(self) -> bool:
        """Whether it puts an elastic net on the weights."""
        return False

    @property
    def fits_equations(self) -> bool:
        return False

    @property
    def tunes(self) -> tuple[str, ...]:
        """The penalties that cross-validation is to choose."""
        return tuple(name for name in ("l1", "l2") if getattr(self, name, 0) == "cv")

    def __repr__(self) -> str:
        options = sorted(fields(self), key=lambda f: f.kw_only is True)
        changed = {f.name: getattr(self, f.name) for f in options if getattr(self, f.name) != f.default}
        shown = (f"{name}={repr(value) if isinstance(value, str) else value}" for name, value in changed.items())
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, kw_only=True, repr=False)
class PenalisedMethod(Method):
    """The options of an elastic net."""

    l2: Strength = 0.0
    l1: Strength = 0.0
    standardize: bool = False
    penalize_constant: bool = False

    def __post_init__(self) -> None:
        check_strength("l2", self.l2)
        check_strength("l1", self.l1)
        check_choice("standardize", self.standardize, True, False)
        check_choice("penalize_constant", self.penalize_constant, True, False)

    @property
    def penalised(self) -> bool:
        return bool(self.l2 or self.l1)

    @property
    def fits_equations(self) -> bool:
        return not self.penalised

    @property
    def is_smooth(self) -> bool:
        """Whether plain Newton steps minimise its objective."""
        return not self.l1


@dataclass(frozen=True, kw_only=True, repr=False)
class MaximumLikelihood(PenalisedMethod):
    """Minimise the family's loss and the penalty by Newton's method. A subclass need only name its family."""

    @property
    def descends(self) -> bool:
        """Whether gradient descent takes the place of Newton's method."""
        return False

    @property
    def fits_equations(self) -> bool:
        return not (self.penalised or self.descends)

    @property
    def is_smooth(self) -> bool:
        return not (self.l1 or self.descends)
