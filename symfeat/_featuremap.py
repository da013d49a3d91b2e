"""The `FeatureMap` that users build."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from symfeat._caching import cached_property
from symfeat._checks import check_choice
from symfeat._data.adapters import as_table
from symfeat._data.table import Floats
from symfeat._engine.choice import choose_engine
from symfeat._engine.interface import Engine, FastPath
from symfeat._errors import DataError, FeatureError, counted, listing
from symfeat._export.python_source import python_source
from symfeat._export.routine import Routine
from symfeat._formula.formula import MOST_TERMS_RENDERED, Formula
from symfeat._formula.lines import Line, offset_lines, slot
from symfeat._formula.sums import Score, Sum
from symfeat._language import nodes
from symfeat._language.blocks import TermBlock, regrouped
from symfeat._language.latex import Latex
from symfeat._language.polynomials import multiplied_out
from symfeat._language.printing import texts, unambiguous_text
from symfeat._language.resolve import Item, read_back
from symfeat._plan.plan import Plan
from symfeat._plan.recovery import recovered_blocks
from symfeat._plan.saved import decode_blocks, encode_blocks
from symfeat._plan.written import Written, declared_inputs
from symfeat._rows.inputs import Inputs, is_plain_matrix
from symfeat._rows.sample import Sample

MAX_KERNEL_VALUES = 15_000**2

_INVERSE_LINKS = {
    "identity": "s",
    "log": "exp(s)",
    "logit": "sigmoid(s)",
    "probit": "(1 + erf(s/sqrt(2)))/2",
    "cloglog": "-expm1(-exp(s))",
    "inverse": "1/s",
}


class FeatureMap:
    """A list of terms, compiled to compute their values on any rows. It is immutable, and `len` counts the terms.

    Parameters
    ----------
    terms : str or list
        A string such as "poly(3), log(x1)", or a list of strings or SymPy expressions.
        R's notation, as in "~ a*g", waits for data to learn which columns are categories.
    inputs : int or list of str, optional
        The number of inputs, or their names in the order of an array's columns. By default they are the columns that
        the terms use, and a generator such as poly(3) waits for data to count them.

    Examples
    --------
    >>> sf.FeatureMap("poly(2)", inputs=2).names
    ['1', 'x1', 'x2', 'x1**2', 'x1*x2', 'x2**2']
    """

    def __init__(self, terms: Any, *, inputs: int | Sequence[str] | None = None) -> None:
        self._written: Written = written(terms, inputs)
        self._plan = self._written.alone()
        self._fast_paths: dict[tuple[int, Engine], FastPath | None] = {}

    @property
    def names(self) -> list[str]:
        """These are the terms as text. Each reads back as the same term."""
        return list(self._names)

    @cached_property
    def _names(self) -> list[str]:
        return texts(self._plan.settled().terms)

    @property
    def inputs(self) -> list[str]:
        """These are the columns that the map reads, in the order in which it reads an array."""
        unknown = self._plan.takes_all and self._written.declared is None
        return list((self._plan.settled() if unknown else self._plan).inputs.names)

    def __len__(self) -> int:
        return len(self._plan.settled().terms)

    def __bool__(self) -> bool:
        return True

    def transform(self, data: Any, *, backend: str | None = None) -> Any:
        """A column-major matrix of doubles, rows by terms. It is a lazy one for a Dask collection.

        An offset has no weight, and so no column: give it to the library that fits, and `formula` writes it in.

        Parameters
        ----------
        data : table, array or path
            Rows in any form that `fit` takes.
        backend : {"numpy", "numba"}, optional
            Force the reference by SymPy's lambdify, or the machine code. By default the size of the work decides.

        Examples
        --------
        >>> sf.FeatureMap("x1**2, x1*x2").transform([[3, 4]])
        array([[ 9., 12.]])
        """
        if backend is None and is_plain_matrix(data) and (matrix := self._on_matrix(data)) is not None:
            return matrix
        table = as_table(data)
        plan = self._written.against(table).settled()
        compute = functools.partial(plan.inputs.computed, plan.terms, plan.size, backend)
        return plan.inputs.map_rows(table, plan.used, compute)

    def _on_matrix(self, matrix: Floats) -> Floats | None:
        key = width, engine = matrix.shape[1], choose_engine(len(matrix), 0)
        if key not in self._fast_paths:
            plan = self._written.against(as_table(matrix)).settled()
            self._fast_paths[key] = plan.inputs.fast_path(engine, plan.terms, width)
        fast_path = self._fast_paths[key]
        return None if fast_path is None else fast_path(matrix)

    def kernel(self, data: Any, other: Any = None) -> Floats:
        """The matrix of inner products Φ(x)·Φ(x'), with at most 225,000,000 values.

        Parameters
        ----------
        data : table, array or path
            The rows x.
        other : table, array or path, optional
            The rows x'. By default they are `data` again.

        Examples
        --------
        >>> sf.FeatureMap("polykernel(2)").kernel([[1, 2]], [[3, 4]]).round(6)
        array([[144.]])
        """
        tables = [as_table(part) for part in ([data] if other is None else [data, other])]
        if tables[0].rows * tables[-1].rows > MAX_KERNEL_VALUES:
            raise DataError(
                f"A kernel matrix of {tables[0].rows:,} by {tables[-1].rows:,} passes the limit of "
                f"{MAX_KERNEL_VALUES:,} values. Compute it for fewer rows at a time."
            )
        settled = map_of(self._written.against(tables[0]).settled())
        matrices = [settled.transform(table) for table in tables]
        with np.errstate(all="ignore"):
            products: Floats = matrices[0] @ matrices[-1].T
        return products

    def bind(self, data: Any) -> "FeatureMap":
        """The map with its inputs fixed, and with what terms such as scale and onehot learn written into it.

        Parameters
        ----------
        data : table, array or path
            The rows to learn from. Only the complete ones count.

        Examples
        --------
        >>> sf.FeatureMap("onehot(g)").bind({"g": ["a", "b", "c"]}).names
        ['g == "a"', 'g == "b"', 'g == "c"']
        """
        table = as_table(data)
        plan = self._written.against(table)
        if plan.needs:
            plan = plan.learned(Sample(plan.inputs.view(table), plan.columns, plan.required))
        return map_of(plan)

    def expand(self) -> "FeatureMap":
        """The same map with each term multiplied out, but for those of a smooth.

        Examples
        --------
        >>> sf.FeatureMap("(x + 1)**2").expand().names
        ['x**2 + 2*x + 1']
        """
        plan = self._plan.settled()
        # A smooth's penalty is on its own columns, so those stay as they are.
        owned = zip(plan.owners, plan.terms, multiplied_out(plan.terms), strict=True)
        blocks = regrouped((block, term if block.smooth else expanded) for block, term, expanded in owned)
        return map_of(Plan.of_blocks(blocks, plan.inputs).with_offsets(plan.offsets))

    def latex(self) -> str:
        r"""The map as Φ(inputs) = (terms), in LaTeX for maths mode. It needs only amsmath.

        Examples
        --------
        >>> print(sf.FeatureMap("1, sqrt(x)").latex())
        \Phi(x) = \left(1,\; \sqrt{x}\right)
        """
        return Latex().vector(self.inputs, self._plan.settled().terms)

    def sympy(self) -> Any:
        """The terms as a SymPy Matrix of one column.

        Examples
        --------
        >>> sf.FeatureMap("x**2, sin(x)").sympy().T
        Matrix([[x**2, sin(x)]])
        """
        from symfeat._language.symbolic import matrix_of

        return matrix_of(self._plan.settled().terms)

    def source(self) -> str:
        """The source of a Python function `features`, which takes an array for each input and needs only NumPy.

        Examples
        --------
        >>> print(sf.FeatureMap("x**2, sin(x)").source())
        import numpy as np...def features(x):...
        """
        return python_source("features", Routine.of_terms(self._plan.settled().terms, self.inputs), stack=True)

    def formula(self, weights: Any, *, target: str = "y", link: str = "identity") -> Formula:
        """Weights from any library as a `Formula`. With no data to judge by, it prints every digit.

        Parameters
        ----------
        weights : array
            One for each term. A separate intercept needs the term 1.
        target : str, default "y"
            The name on the left.
        link : {"identity", "log", "logit", "probit", "cloglog", "inverse"}, default "identity"
            The link of a generalised linear model.

        Examples
        --------
        >>> print(sf.FeatureMap("1, x").formula([0.5, -2], target="n", link="log"))
        n = exp(0.5 - 2*x)
        """
        check_choice("link", link, *_INVERSE_LINKS)
        plan = self._plan.settled()
        try:
            values = np.atleast_1d(np.squeeze(np.asarray(weights, dtype=np.float64)))
        except (TypeError, ValueError):
            raise DataError("The weights must be a list or an array of numbers.") from None
        if values.shape != (len(self),):
            raise DataError(
                f"The map has {counted(len(self), 'term')}, but the weights have the shape {values.shape}. "
                "Give one weight for each term; a separate intercept needs the term 1."
            )
        if not np.isfinite(values).all():
            raise DataError(f"The weight of {self._names[np.isfinite(values).argmin()]} is not a finite number.")
        total = Sum(plan.terms, tuple(values.tolist()))
        mean = nodes.substituted(read_back(_INVERSE_LINKS[link]), {nodes.column("s"): slot(0)})
        lines = offset_lines((Line(nodes.column(target), mean, mean),), plan.offsets)
        score = Score(total, total, total, total, total) if plan.offsets else Score.as_given(total)
        return Formula(lines, (score,), plan.inputs, _offsets=plan.offsets)

    @property
    def _flat_items(self) -> list[str | nodes.Node]:
        """What was written, with each block as its terms."""
        items = self._written.items
        return [part for item in items for part in (item.terms if isinstance(item, TermBlock) else [item])]

    def _identity(self) -> Any:
        return self._written.items if self._plan.needs else self._plan.settled().parts, self._plan.inputs.names

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FeatureMap) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        if not self._plan.needs:
            names = [*self._names, *(f"offset({offset})" for offset in texts(self._plan.offsets))]
            return f"FeatureMap([{listing(list(map(repr, names)), 30)}], inputs={self.inputs})"
        items = [item if isinstance(item, str) else texts([item])[0] for item in self._flat_items]
        return f"FeatureMap({items}{f', inputs={self.inputs}' if self._written.declared else ''})"

    def _repr_latex_(self) -> str | None:
        return None if self._plan.needs or len(self) > MOST_TERMS_RENDERED else f"$\\displaystyle {self.latex()}$"

    def __getstate__(self) -> dict[str, Any]:
        """Give only text and numbers, so that a pickle opens in every later release. Keep these keys as they are."""
        inputs = self._written.declared
        levels = inputs.levels if inputs else {}
        return {
            "items": [item if isinstance(item, str) else [unambiguous_text(item)] for item in self._flat_items],
            "inputs": inputs and (inputs.names, inputs.width, inputs.column_levels),
            "expression_levels": {unambiguous_text(key): known for key, known in levels.items() if key.op != "input"},
            "other_order": inputs.other_order if inputs else (),
            "units": dict(inputs.units) if inputs else {},
            "blocks": encode_blocks([item for item in self._written.items if isinstance(item, TermBlock)]),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        items: list[Item] = [item if isinstance(item, str) else read_back(item[0]) for item in state["items"]]
        if state.get("blocks") or state.get("groups"):  # a bound map has its terms first, and then any offsets
            terms = [item for item in items if isinstance(item, nodes.Node)]
            saved = state.get("blocks")
            blocks = decode_blocks(saved, terms) if saved else recovered_blocks(terms, state["groups"])
            items = [*blocks, *items[len(terms) :]]
        inputs = None
        if state["inputs"]:
            names, width, of_columns = state["inputs"]
            levels = {nodes.column(name): known for name, known in of_columns.items()}
            levels |= {read_back(term): known for term, known in state.get("expression_levels", {}).items()}
            inputs = Inputs(names, width, levels, state.get("other_order", ()), state.get("units", {}))
        FeatureMap.__init__(self, Written(tuple(items), inputs))


def written(features: Any, inputs: Any = None) -> Written:
    """Whatever may stand for features: text, a list, SymPy expressions or a map."""
    if isinstance(features, FeatureMap):
        features = features._written
    terms = features if isinstance(features, Written) else Written.of(features)
    return terms if inputs is None else Written(terms.items, declared_inputs(inputs))


def map_of(plan: Plan) -> FeatureMap:
    offsets = (f"offset({unambiguous_text(offset)})" for offset in plan.offsets)
    return FeatureMap(Written((*plan.blocks, *offsets), plan.inputs))


def without_offset(features: FeatureMap) -> FeatureMap:
    """The map, for callers that hand on the columns alone. It is refused if an offset would vanish."""
    if offsets := texts(features._plan.offsets):
        raise FeatureError(
            f"offset({offsets[0]}) has no column, so it would be lost here. Leave it out, make it an ordinary term, "
            "or fit with symfeat, which adds it to the score."
        )
    return features


def plan_of(features: FeatureMap) -> Plan:
    return features._plan.settled()
