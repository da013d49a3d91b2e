"""Predictions for the whole population, on rows that do not say which level of a random intercept they have."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from symfeat._data.table import Block, Labels, Table
from symfeat._errors import nearest
from symfeat._language.categories import Level
from symfeat._plan.plan import Plan
from symfeat._rows.inputs import Inputs


def absent_groups(plan: Plan, table: Table) -> dict[str, Level]:
    """The plan's `unseen_levels` whose column the table lacks. One that seems only to be misspelt stays required."""
    if not plan.unseen_levels or table.positional:
        return {}
    names = plan.inputs.view(table).names
    spare = [name for name in names if name not in plan.used]
    return {name: own for name, own in plan.unseen_levels.items() if not (name in names or nearest(name, spare, 0.8))}


def on_rows(
    inputs: Inputs, table: Table, names: Sequence[str], work: Callable[[Block], Any], absent: Mapping[str, Level]
) -> Any:
    """The result of `work` on these columns, of which the absent ones are filled in."""
    present = [name for name in names if name not in absent]
    return inputs.map_rows(table, present, functools.partial(_with_levels, work, absent) if absent else work)


def _with_levels(work: Callable[[Block], Any], levels: Mapping[str, Level], block: Block) -> Any:
    columns = {
        name: Labels(np.zeros(block.rows, np.intp), (level,)) if isinstance(level, str) else np.full(block.rows, level)
        for name, level in levels.items()
    }
    return work(dataclasses.replace(block, columns={**block.columns, **columns}))
