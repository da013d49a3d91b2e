"""What C and Python share: identifiers, variables and long lines."""

import re
import unicodedata
from collections.abc import Callable, Sequence

_WIDTH = 100
_MOST_INDENTED = 40
_SHORT = 12  # the end of (weight - 3000.0) may overhang rather than start a line
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'| [-+|&]+ |[][()]""")


class Variables:
    """Values that are kept under the names t1, t2, ..."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    def store(self, expression: str) -> str:
        name = f"t{len(self.values) + 1}"
        self.values[name] = expression
        return name


def identifiers(names: Sequence[str], is_reserved: Callable[[str], bool]) -> dict[str, str]:
    """A distinct plain identifier for each name, which is the name itself where that will do."""
    taken: dict[str, str] = {}
    for name in sorted(names, key=lambda name: _plain(name) != name or is_reserved(name)):
        plain = _plain(name)
        while is_reserved(plain) or plain in taken or re.fullmatch(r"t\d+", plain):
            plain += "_"
        taken[plain] = name
    by_name = {name: plain for plain, name in taken.items()}
    return {name: by_name[name] for name in names}


def _plain(name: str) -> str:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    plain = re.sub(r"[^A-Za-z0-9_]+", "_", unaccented).strip("_") or "x"
    return "x_" + plain if plain[0].isdigit() else plain


def wrapped(expression: str, used: int) -> list[str]:
    """Lines that break before a summand, each indented by the brackets that are open. `used` columns are taken."""
    if used + len(expression) <= _WIDTH:
        return [expression]
    lines: list[str] = []
    start = line_depth = 0
    for place, depth, end in _summands(expression):
        indent = min(2 * line_depth, _MOST_INDENTED)
        # Leaving a bracket starts a line too, so that an outer term does not trail behind inner ones.
        if depth < line_depth or (used + indent + end - start > _WIDTH and end - place > _SHORT):
            lines.append(" " * indent + expression[start:place])
            start, line_depth = place + 1, depth
    return [*lines, " " * min(2 * line_depth, _MOST_INDENTED) + expression[start:]]


def _summands(expression: str) -> list[tuple[int, int, int]]:
    """The start of the operator, the depth of brackets and the end of each summand but a sum's first."""
    found: list[tuple[int, int, int]] = []
    starts: list[int | None] = [None]
    for token in _TOKEN.finditer(expression + ")"):
        if token[0] in "([":
            starts.append(None)
        elif token[0] in ")]" or token[0].startswith(" "):
            if (start := starts.pop()) is not None:
                found.append((start, len(starts), token.start()))
            starts += [token.start()] * token[0].startswith(" ")
    return sorted(found)
