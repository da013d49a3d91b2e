"""The one emitter: a `Program` as source code, in any dialect."""

import functools
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from symfeat._engine.program import Instruction, Program
from symfeat._errors import Option, SymfeatError
from symfeat._language.functions import COMPARISONS, DATES
from symfeat._language.printing import ATOM, COMPARISON, POWER, PRODUCT, SIGNED, SUM, Piece

# Operations that may give a number for NaN, unless a dialect takes care.
HIDING_NAN = ("min", "max", "where", "sign", *COMPARISONS)
DATES_AS_NUMBERS = {"clock": "{0}", "length": "{0}"}
OPERATORS = {"+": "{0} + {1}", "-": "{0} - {1}", "*": "{0}*{1}", "/": "{0}/{1}", "neg": "-{0}"}

_RECIPES = {
    "expm1": "tanh(x/2)*(exp(x) + 1)",
    "sigmoid": "1/(1 + exp(-x))",
    "softplus": "max(x, 0) + log1p(exp(-abs(x)))",
}
_NEVER_MAKING_NAN = ("neg", "abs", "floor", "ceil", "exp", "tanh", "atan", "whole power", *HIDING_NAN, *DATES)
_DEEPEST_STATEMENT = 60  # C promises only 63 levels of brackets
_SLOT = re.compile(r"\{(\d)\}")


@dataclass(frozen=True)
class Dialect:
    name: str
    # By operation, with {0}, {1}, ... for the arguments; brackets are added where they are needed.
    # "label ==" or "number /" is preferred where the last argument is a text, or a finite number other than 0.
    # "whole power" is needed only without variables, where x**n cannot become shared products.
    templates: Mapping[str, str]
    number: Callable[[float], str]
    text: Callable[[str], str]
    # Makes the template of one of HIDING_NAN pass NaN on, given its key and the slots that may hold NaN.
    careful: Callable[[str, str, Sequence[str]], str] = lambda key, template, nan_slots: template
    recipes: Mapping[str, str] = field(default_factory=dict)  # its own ways to write functions of x, in our language
    # Limits of a dialect that has no variables, so that a shared value is written out at each use.
    longest: int | None = None
    deepest: int | None = None
    has_infinity: bool = True
    refuses_overflow: bool = False  # It gives an error, and not an infinity.

    def recipe(self, op: str) -> str | None:
        return self.recipes.get(op, None if op in self.templates else _RECIPES.get(op))

    def too_large(self, excess: str) -> SymfeatError:
        return SymfeatError(
            f"For {self.name}, this formula would {excess}. Fit fewer or simpler terms, as with ",
            Option("max_terms", 10, "Sparse({})"),
            ', or export to "c" or "python".',
        )

    def check_length(self, characters: int) -> None:
        if self.longest is not None and characters > self.longest:
            raise self.too_large(f"pass the limit of {self.longest:,} characters")


def emit(
    program: Program,
    dialect: Dialect,
    inputs: Mapping[str, str],
    present: Collection[str],
    store: Callable[[str], str] | None = None,
) -> list[str]:
    """An expression for each output. The caller has made sure that the inputs in `present` are not missing.

    `store(expression)` keeps a shared or deep value in a variable, and returns the variable's name.
    """
    templates = _templates(program, dialect, present)
    leaves: dict[str, Callable[..., str]] = {
        "input": inputs.__getitem__,
        "number": dialect.number,
        "label": dialect.text,
    }
    texts = {place: leaves[step.op](step.value) for place, step in enumerate(program.instructions) if not step.args}
    if store is None:
        _check_size(program, dialect, templates, texts)
    uses = _uses(program, templates)
    pieces: list[Piece] = []
    depths: list[int] = []
    for place, (step, template) in enumerate(zip(program.instructions, templates, strict=True)):
        if step.args:
            piece = _filled(template, [pieces[arg] for arg in step.args])
            depth = 1 + max(depths[arg] for arg in step.args)
            if store is not None and (uses[place] > 1 or depth > _DEEPEST_STATEMENT):
                piece, depth = Piece(store(piece.text), ATOM), 0
        else:
            piece, depth = _piece(texts[place], ATOM), 0
        pieces.append(piece)
        depths.append(depth)
    return [pieces[output].text for output in program.outputs]


def _templates(program: Program, dialect: Dialect, present: Collection[str]) -> list[str]:
    templates: list[str] = []
    never_nan: list[bool] = []
    for step in program.instructions:
        if not step.args:
            templates.append("")
            never_nan.append(step.value in present if step.op == "input" else step.value == step.value)
            continue
        args = [program.instructions[arg] for arg in step.args]
        special = f"{args[-1].op} {step.op}" if args[-1].op == "label" or _is_scale(args[-1]) else ""
        key = special if special in dialect.templates else step.op
        if key not in dialect.templates:
            key = "for the length of a duration" if key == "length" else key
            raise SymfeatError(f"{dialect.name} has no function {key}. Fit without it, or export to another target.")
        tested = step.args[:1] if step.op == "where" else step.args
        nan_slots = [f"{{{i}}}" for i, arg in enumerate(tested) if not never_nan[arg]]
        template = dialect.templates[key]
        templates.append(dialect.careful(key, template, nan_slots) if nan_slots and step.op in HIDING_NAN else template)
        scaling = step.op in OPERATORS and any(map(_is_scale, args))
        nonzero_divisor = step.op != "/" or _is_scale(args[1])  # SQL has no infinity for 1/0
        harmless = step.op in _NEVER_MAKING_NAN or (scaling and nonzero_divisor)
        never_nan.append(step.op == "isna" or (harmless and all(never_nan[arg] for arg in step.args)))
    return templates


def _is_scale(step: Instruction) -> bool:
    return step.op == "number" and math.isfinite(step.value) and step.value != 0


def _written_args(step: Instruction, template: str) -> list[int]:
    return [step.args[int(slot)] for slot in _SLOT.findall(template)]


def _uses(program: Program, templates: Sequence[str]) -> list[int]:
    uses = [0] * len(templates)
    for step, template in zip(program.instructions, templates, strict=True):
        for arg in _written_args(step, template):
            uses[arg] += 1
    for output in program.outputs:
        uses[output] += 1
    return uses


def _check_size(program: Program, dialect: Dialect, templates: Sequence[str], leaves: Mapping[int, str]) -> None:
    """Refuses before any text is built, as repeating shared values can make it exponentially long."""
    lengths: list[int] = []
    depths: list[int] = []
    for place, (step, template) in enumerate(zip(program.instructions, templates, strict=True)):
        args = _written_args(step, template)
        lengths.append(len(leaves.get(place) or _SLOT.sub("", template)) + sum(lengths[arg] for arg in args))
        depths.append(max(1, template.count("(")) + max((depths[arg] for arg in args), default=0))
        dialect.check_length(lengths[-1])
        if dialect.deepest is not None and depths[-1] > dialect.deepest:
            raise dialect.too_large(f"be nested more than {dialect.deepest} operations deep")


def _piece(text: str, binding: int) -> Piece:
    return Piece(text, min(binding, SIGNED) if text.startswith("-") else binding)


def _filled(template: str, args: Sequence[Piece]) -> Piece:
    first, slots, binding = _parsed(template)
    parts = [first]
    for slot, needed, after in slots:
        parts += [args[slot].text if args[slot].binding >= needed else f"({args[slot].text})", after]
    return _piece("".join(parts), binding)


@functools.cache
def _parsed(template: str) -> tuple[str, list[tuple[int, int, str]], int]:
    """The text before the first slot; each slot, with the binding it needs and the text after it; the own binding."""
    parts = _SLOT.split(template)
    slots = [
        (int(slot), _binding_between(before.strip()[-1:], after.strip()[:1]), after)
        for before, slot, after in zip(parts[::2], parts[1::2], parts[2::2], strict=False)
    ]
    outer, removed = re.sub("CASE .* END", "", template), 1
    while removed:
        outer, removed = re.subn(r"\([^()]*\)", "", outer)
    loosest = (("?", COMPARISON), (" + ", SUM), (" - ", SUM), ("*", PRODUCT), ("/", PRODUCT))
    return parts[0], slots, next((binding for mark, binding in loosest if mark in outer), ATOM)


def _binding_between(before: str, after: str) -> int:
    if before in ("*", "/"):
        return POWER
    if before in ("+", "-"):
        return PRODUCT
    if after in ("*", "/"):
        return SIGNED
    return COMPARISON if before in ("(", ",") and after in (")", ",") else SUM


def calls(*functions: str, **renamed: str) -> dict[str, str]:
    """The templates for functions of one argument."""
    return {
        ours: f"{theirs}({{0}})" for ours, theirs in (dict(zip(functions, functions, strict=True)) | renamed).items()
    }
