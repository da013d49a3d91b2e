"""What an export computes, and what it must check about its inputs first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from symfeat._data.table import Kind
from symfeat._engine.missing import inputs_at_risk, required_inputs
from symfeat._engine.signature import Signature
from symfeat._errors import SymfeatError
from symfeat._export.emit import HIDING_NAN
from symfeat._language.categories import Level
from symfeat._language.nodes import Node
from symfeat._rows.domain import Domain
from symfeat._rows.inputs import Inputs
from symfeat._rows.levels import guarded


@dataclass(frozen=True)
class Routine:
    outputs: tuple[Node, ...]
    parameters: tuple[str, ...]
    used: tuple[str, ...]
    kinds: Mapping[str, Kind]  # of the inputs that are not numbers
    required: tuple[str, ...] = ()  # inputs whose absence makes the result missing
    checked: tuple[str, ...] = ()  # those of them whose absence arithmetic alone might not pass on
    levels: Mapping[str, tuple[Level, ...]] = field(default_factory=dict)
    domain: Domain = field(default_factory=Domain)

    @classmethod
    def of_model(cls, outputs: Sequence[Node], terms: Sequence[Node], inputs: Inputs, domain: Domain) -> "Routine":
        """A routine whose outputs are missing if a required input is, even one whose weights are all 0."""
        plain, needed = cls.of_terms(terms, inputs.names), required_inputs(terms)
        required = tuple(name for name in plain.used if name in needed)
        levels = {name: inputs.column_levels[name] for name in required if name in inputs.column_levels}
        others = {key: known for key, known in inputs.levels_within(plain.used).items() if key.value not in levels}
        outputs = [guarded(output, others) for output in outputs]
        at_risk = {*inputs_at_risk(outputs, required, (*HIDING_NAN, "clip", "relu", "in", "not in")), *levels}
        own = {name: kind for name, kind in domain.kinds.items() if name in plain.used and kind != "category"}
        kinds = {**plain.kinds, **own}
        checked = tuple(name for name in required if name in at_risk or name in kinds)
        return cls(tuple(outputs), inputs.names, plain.used, kinds, required, checked, levels, domain)

    @classmethod
    def of_terms(cls, terms: Sequence[Node], inputs: Sequence[str]) -> "Routine":
        """A routine in which a missing input spoils only the terms that read it."""
        signature = Signature.of(terms)
        if both := signature.as_text & signature.as_date:
            raise SymfeatError(f"The terms read {min(both)!r} both as text and as dates, so code cannot take it.")
        used = tuple(name for name in inputs if name in signature.inputs)
        kinds: dict[str, Kind] = dict.fromkeys(signature.as_date, "date")
        return cls(tuple(terms), tuple(inputs), used, kinds | dict.fromkeys(signature.as_text, "text"))

    @property
    def as_text(self) -> set[str]:
        return {name for name, kind in self.kinds.items() if kind == "text"}

    def may_be_true_or_false(self, name: str) -> bool:
        """Whether training saw only 0 and 1, so that the column may be boolean where the code runs."""
        seen = self.levels.get(name) or self.domain.ranges.get(name)
        return seen is not None and name not in self.kinds and set(seen) <= {0, 1}

    def remarks(self, names: Mapping[str, str], dates_are_numbers: bool) -> list[str]:
        """The lines of a comment. `names` spells each input in a way that is safe there."""
        units = {"date": "is days since 1970-01-01", "duration": "is a duration in days"} if dates_are_numbers else {}
        lines = [
            f"{names[name]} {units[kind]}, with the fraction."
            for name in self.used
            if (kind := self.kinds.get(name)) in units
        ]
        ranged = (name for name in self.used if name in self.domain.ranges)
        return lines + [f"Fitted for {names[name]} from {self.domain.range_text(name)}." for name in ranged]
