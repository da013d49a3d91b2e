"""Terms as the source of a Python function that needs only NumPy."""

import builtins
import keyword
import re
from collections.abc import Collection, Sequence

import numpy as np

from symfeat._compiler.emit import Dialect, emit
from symfeat._compiler.program import lower
from symfeat._compiler.signature import Signature
from symfeat._language.functions import COMPARISONS, FUNCTIONS
from symfeat._language.nodes import Node

_UFUNCS = [function for function in FUNCTIONS.values() if isinstance(function.compute, np.ufunc)]

PYTHON = Dialect(
    "Python",
    {f.name: f"np.{f.compute.__name__}({{0}}{', {1}' * (f.arity - 1)})" for f in _UFUNCS}
    | {op: f"({{0}} {op} {{1}})" for op in "+-*/"}
    | {op: f"np.where(np.isnan({{0}}) | np.isnan({{1}}), np.nan, {{0}} {op} {{1}})" for op in COMPARISONS}
    | {f"text {op}": f"np.where(_missing({{0}}), np.nan, {{0}} {op} {{1}})" for op in ("==", "!=")}
    | {
        "neg": "(-{0})",
        "**": "np.power({0}, {1})",
        "min": "np.minimum({0}, {1})",
        "max": "np.maximum({0}, {1})",
        "where": "np.where(np.isnan({0}), np.nan, np.where({0} != 0, {1}, {2}))",
        "sigmoid": "(np.exp(np.minimum({0}, 0.0)) / (1.0 + np.exp(-np.abs({0}))))",
        "softplus": "np.logaddexp(0.0, {0})",
        "erf": "np.vectorize(math.erf, otypes=[float])({0})",
    },
    number=lambda value: repr(value).replace("inf", "np.inf").replace("nan", "np.nan"),
    text=repr,
)

_MISSING = """
def _missing(values):
    return np.vectorize(lambda value: not isinstance(value, str), otypes=[bool])(values)
"""


def identifiers(names: Sequence[str], reserved: Collection[str]) -> dict[str, str]:
    """A distinct plain identifier for each name, which is the name itself where that will do."""
    taken: dict[str, str] = {}
    for name in sorted(names, key=lambda name: not (name.isascii() and name.isidentifier())):
        plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_") or "input"
        plain = "x_" + plain if plain[0].isdigit() else plain
        while plain in reserved or plain in taken or re.fullmatch(r"t\d+", plain):
            plain += "_"
        taken[plain] = name
    by_name = {name: plain for plain, name in taken.items()}
    return {name: by_name[name] for name in names}


def python_function(name: str, inputs: Sequence[str], outputs: Sequence[Node], *, stack: bool) -> str:
    """With `stack`, the function returns a column for each output; without, the one output."""
    parameters = identifiers(inputs, {*keyword.kwlist, *dir(builtins), "np", "math", "shape", "term", "terms", name})
    signature = Signature.of(outputs)
    body = [
        f"{parameter} = np.asarray({parameter}, dtype={'object' if column in signature.as_text else 'float'})"
        for column, parameter in parameters.items()
        if column in signature.inputs
    ]
    statements: list[str] = []

    def store(expression: str) -> str:
        statements.append(f"t{len(statements) + 1} = {expression}")
        return f"t{len(statements)}"

    results = emit(lower(outputs), PYTHON, parameters, store)
    shape = f"np.broadcast_shapes({', '.join(f'np.shape({parameter})' for parameter in parameters.values())})"
    if stack:
        statements += ["terms = [", *(f"    {result}," for result in results), "]"]
        statements += [f"shape = {shape}", "return np.stack([np.broadcast_to(term, shape) for term in terms], axis=-1)"]
    else:
        statements.append(f"return {results[0]}" if signature.inputs else f"return np.full({shape}, {results[0]})")
    body += ['with np.errstate(all="ignore"):', *("    " + statement for statement in statements)]
    header = "import math\n\n" * any("math.erf" in line for line in body) + "import numpy as np\n\n"
    helper = (_MISSING + "\n") * bool(signature.as_text)
    return f"{header}{helper}\ndef {name}({', '.join(parameters.values())}):\n" + "".join(
        f"    {line}\n" for line in body
    )
