"""Where a command's result goes."""

import contextlib
import sys
from typing import TextIO

from symfeat._data.output import atomic_write


def written_to(path: str | None) -> contextlib.AbstractContextManager[TextIO]:
    return contextlib.nullcontext(sys.stdout) if path is None else atomic_write(path)
