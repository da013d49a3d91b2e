"""Small tables as aligned text and as HTML."""

import html
from collections.abc import Sequence


def as_text(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first row is the header. The first `left` columns are aligned left, and the rest right."""
    # One very long name takes a line to itself rather than widen every row.
    widths = [
        max(len(cell) for cell in column if i or len(cell) <= 44) for i, column in enumerate(zip(*rows, strict=True))
    ]
    lines = []
    for row in rows:
        if len(row[0]) > widths[0]:
            lines.append(row[0])
            row = ["", *row[1:]]
        cells = (
            cell.ljust(width) if i < left else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


class Printout(str):
    """Text that shows as itself, with its line breaks, at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str.__str__(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"
