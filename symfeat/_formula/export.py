"""A formula as code."""

from collections.abc import Mapping, Sequence

from symfeat._compiler.inputs import Inputs
from symfeat._compiler.python_source import python_function
from symfeat._language.nodes import Node


def exported(
    to: str,
    outputs: Sequence[Node],
    inputs: Inputs,
    *,
    name: str | None,
    dialect: str | None,
    cells: Mapping[str, str] | None,
) -> str:
    return python_function(name or "predict", inputs.names, outputs, stack=len(outputs) > 1)
