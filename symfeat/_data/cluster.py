"""Files for the workers of a Dask cluster to read, by our own rules. They must see the same paths as we do."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import dask
import distributed

from symfeat._data.distributed import Distributed
from symfeat._data.files import read_with_levels
from symfeat._data.files.store import FileTable, Part, stored
from symfeat._data.partitions import Partitions, computed
from symfeat._data.table import Block, Kind, Table
from symfeat._errors import SymfeatError, SymfeatWarning, collected_warnings, warn


@contextlib.contextmanager
def on_cluster(address: str, path: str, settings: Mapping[str, Any]) -> Iterator[Table]:
    if path == "-":
        raise SymfeatError("Workers cannot read standard input. Save the data where they can see it.")
    table = read_with_levels(path, **settings)  # which checks the files, and settles how each column is read
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise SymfeatError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        yield Distributed.of_partitions(_FileParts(cast(FileTable, table)))


class _FileParts(Partitions):
    def __init__(self, table: FileTable) -> None:
        super().__init__(table)
        self._parts = table.parts
        self._check = table.check

    def blocks(self, kinds: Mapping[str, Kind]) -> list[Any]:
        self._check(list(kinds))
        return [dask.delayed(functools.partial(_block, part, kinds), pure=False)() for part in self._parts]

    def count(self, blocks: Sequence[Any]) -> tuple[int, ...]:
        """Counts the rows, and brings back what the workers have to warn of."""
        found = computed(*(dask.delayed(functools.partial(_counted, part), pure=False)() for part in self._parts))
        for warning in (warning for _, warnings in found for warning in warnings):
            warn(*warning.args)
        return tuple(rows for rows, _ in found)


def _block(part: Part, kinds: Mapping[str, Kind]) -> Block:
    with collected_warnings():
        whole = stored(kinds, part(list(kinds)))
    return whole.slice(0, whole.rows)


def _counted(part: Part) -> tuple[int, list[SymfeatWarning]]:
    with collected_warnings() as warnings:
        return sum(block.rows for block in part([])), warnings
