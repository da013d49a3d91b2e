"""Files for the workers of a Dask cluster to read, by our own rules. They must see the same paths as we do."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import dask
import distributed

from symfeat._data.distributed import Distributed
from symfeat._data.files import open_files
from symfeat._data.files.contents import Contents, Part
from symfeat._data.partitions import Partitions, computed
from symfeat._data.table import Block, Kind, Table
from symfeat._errors import SymfeatError, SymfeatWarning, collected_warnings, warn


@contextlib.contextmanager
def on_cluster(address: str, path: str, settings: Mapping[str, Any]) -> Iterator[Table]:
    if path == "-":
        raise SymfeatError("Workers cannot read standard input. Save the data where they can see it.")
    contents = open_files(path, **settings)  # which checks the files, and settles how each column is read
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise SymfeatError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        yield Distributed.of_partitions(_FileParts(contents))


class _FileParts(Partitions):
    def __init__(self, contents: Contents) -> None:
        super().__init__(contents.table())
        self._contents = contents

    def blocks(self, kinds: Mapping[str, Kind]) -> list[Any]:
        self._contents.check(kinds)
        return self._on_each_part(functools.partial(_block, self._contents, list(kinds)))

    def count(self, blocks: Sequence[Any]) -> tuple[int, ...]:
        """Counts the rows, and brings back what the workers have to warn of."""
        found = computed(*self._on_each_part(_counted))
        for warning in (warning for _, warnings in found for warning in warnings):
            warn(*warning.args)
        return tuple(rows for rows, _ in found)

    def _on_each_part(self, work: Callable[[Part], Any]) -> list[Any]:
        return [dask.delayed(functools.partial(work, part), pure=False)() for part in self._contents.parts]


def _block(contents: Contents, names: Sequence[str], part: Part) -> Block:
    with collected_warnings():
        whole = contents.converted(names, part(names))
    return whole.slice(0, whole.rows)


def _counted(part: Part) -> tuple[int, list[SymfeatWarning]]:
    with collected_warnings() as warnings:
        return sum(batch.rows for batch in part([])), warnings
