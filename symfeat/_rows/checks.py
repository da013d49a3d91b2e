"""Warnings of training data that can be fitted, but is probably not what its user thinks."""

import functools
import operator
import re
from collections.abc import Iterable, Sequence

from symfeat._data.table import Labels, tag_of
from symfeat._errors import listing, nearest, warn
from symfeat._language.categories import Level
from symfeat._language.limits import MAX_LEVELS
from symfeat._language.nodes import Node
from symfeat._rows.levels import described
from symfeat._rows.sample import TARGET, Batch, Sample, describe

_SPACING = re.compile(r"(?<=[^\W\d])[-_](?=[^\W\d])|\s+")


def warn_of_bare_durations(numbers: Iterable[str], sample: Sample) -> None:
    for name in numbers:
        if unit := tag_of(sample.census.typical[0].columns[name], "unit"):
            warn(f"The column {name!r} holds durations, which count here in the file's unit, {unit}. Use days({name}).")


def warn_of_many_gaps(sample: Sample) -> None:
    """Warn if most rows are dropped. Fewer are usual in real tables, and the report counts them."""
    rows, dropped = sample.census.rows, sample.census.dropped
    if dropped > rows:
        gaps = [f"{describe(node)} has {count:,}" for node, count in sample.gap_counts().most_common(3) if count]
        warn(
            f"{dropped:,} of {rows + dropped:,} rows are dropped for their gaps: {listing(gaps)}. The rest may be "
            'unlike them. To keep them, leave such an input out, or write impute(x) or onehot(coalesce(g, "none")). '
            "To fit the rest without this warning, pass only those rows."
        )


def warn_of_misspelt_levels(tests: Sequence[Node], sample: Sample) -> None:
    """Warn of a listed level that no row has, if the data has one that is spelt nearly so and is not listed."""
    for test in tests:
        name, listed = test.args[0].value, {level.value for level in test.args[1:]}
        found: set[str] = sample.reduce(functools.partial(_text_levels, name), operator.or_)
        for level in sorted(listed - found) if len(found) <= MAX_LEVELS else ():
            if guess := nearest(level, found - listed, cutoff=0.8):
                warn(f"No row has the level {level!r} in the column {name!r}. Did you mean {guess!r}?")


def _text_levels(name: str, batch: Batch) -> set[str]:
    column = batch.block.columns[name]
    return set(column.levels[: MAX_LEVELS + 1]) if isinstance(column, Labels) else set()


def warn_of_look_alikes(category: Node, levels: Iterable[Level]) -> None:
    """Warn of levels that differ only in case, spacing or a stray stop. Signs count, as in the grades A+ and A-."""
    spellings: dict[str, list[str]] = {}
    for level in sorted(level for level in levels if isinstance(level, str)):
        words = _SPACING.sub(" ", level.casefold()).strip().rstrip(".,;:")
        spellings.setdefault(words, []).append(repr(level))
    if alike := [" and ".join(group) for group in spellings.values() if len(group) > 1]:
        column = category.args[0] if category.op == "coalesce" else category
        name = "The target" if column.value == TARGET else described(column)
        warn(
            f"{name} has levels that differ only in letter case, spaces or punctuation: {listing(alike, 5)}. "
            "Each counts as a level of its own. If they mean the same, spell them alike in the data."
        )
