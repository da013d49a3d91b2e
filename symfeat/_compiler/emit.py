"""The one emitter: a `Program` as source code, in any dialect."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from symfeat._compiler.program import Instruction, Program
from symfeat._errors import SymfeatError

_LONGEST_INLINE = 90


@dataclass(frozen=True)
class Dialect:
    name: str
    templates: Mapping[str, str]  # by operation, with {0}, {1}, ... for the arguments
    number: Callable[[float], str]
    text: Callable[[str], str]


def emit(program: Program, dialect: Dialect, inputs: Mapping[str, str], store: Callable[[str], str]) -> list[str]:
    """An expression for each output. `store(expression)` keeps a shared or long value, and returns its name."""
    uses = [0] * len(program.instructions)
    for step in program.instructions:
        template = dialect.templates.get(_key(program, step), "")
        for i, arg in enumerate(step.args):
            uses[arg] += max(1, template.count(f"{{{i}}}"))
    for output in program.outputs:
        uses[output] += 1
    texts: list[str] = []
    leaves: dict[str, Callable[..., str]] = {
        "input": inputs.__getitem__,
        "number": dialect.number,
        "label": dialect.text,
    }
    for step, count in zip(program.instructions, uses, strict=True):
        if not step.args:
            texts.append(leaves[step.op](step.value))
            continue
        expression = _expression(_key(program, step), [texts[arg] for arg in step.args], dialect)
        texts.append(store(bare(expression)) if count > 1 or len(expression) > _LONGEST_INLINE else expression)
    return [bare(texts[output]) for output in program.outputs]


def _key(program: Program, step: Instruction) -> str:
    return f"text {step.op}" if step.args and program.instructions[step.args[-1]].op == "label" else step.op


def _expression(op: str, args: Sequence[str], dialect: Dialect) -> str:
    if op not in dialect.templates:
        raise SymfeatError(f"{dialect.name} has no function {op}. Fit without it, or export to another target.")
    return dialect.templates[op].format(*args)


def bare(expression: str) -> str:
    """Without its outer brackets. Templates that start with a bracket end with its partner."""
    return expression[1:-1] if expression.startswith("(") else expression
