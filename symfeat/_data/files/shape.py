"""What the rows of a table look like, judged from the first records of a file."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from symfeat._data.files.cells import Markers, content_of_cell, content_of_column, is_value

SAMPLE_ROWS = 500


@dataclass(frozen=True)
class Shape:
    width: int
    used: Collection[int]  # the columns that most rows fill
    typed: Collection[int]  # the columns of numbers, dates or booleans
    markers: Markers
    strays: Collection[str]  # words such as ---, which several of the first rows have in typed columns

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]], markers: Markers) -> "Shape":
        width = usual_width(rows)
        rows = [row for row in rows if len(row) == width]
        columns = list(zip(*(rows[1:] or rows), strict=True))  # the first row may be the header
        used = [i for i, cells in enumerate(columns) if 2 * sum(map(bool, cells)) > len(cells)]
        contents = (content_of_column(c for c in cells if c.lower() not in markers.words) for cells in columns)
        typed = {i for i, content in enumerate(contents) if content not in ("word", "missing")}
        counts = Counter(cell for row in rows[:50] for cell in {row[i] for i in typed} if not is_value(cell))
        return cls(width, used, typed, markers, {cell for cell, count in counts.items() if count > 1})

    def is_word(self, cell: str) -> bool:
        # Na is sodium far more often than a missing value.
        return cell == "Na" or (content_of_cell(cell) == "word" and cell not in self.markers)

    def words(self, cells: Sequence[str]) -> list[str]:
        """The words that stand in typed columns."""
        return [cell for i, cell in enumerate(cells) if i in self.typed and self.is_word(cell)]

    def values(self, cells: Sequence[str]) -> list[str]:
        """The values and markers that stand in typed columns."""
        return [cell for i, cell in enumerate(cells) if i in self.typed and cell and not self.is_word(cell)]

    def fits(self, cells: Sequence[str]) -> bool:
        """Whether it reaches each column in use, and goes beyond none."""
        return len(cells) > max(self.used, default=0) and not any(cells[self.width :])

    def could_be_data(self, cells: Sequence[str]) -> bool:
        """Whether values lead or outnumber the words in its typed columns. A title such as `Date,2024-01-31,,` is too
        short."""
        if len(cells) < self.width or sum(map(bool, cells)) < min(3, len(self.used)):
            return False
        values = self.values(cells)
        return bool(values) and (cells[min(self.typed)] == values[0] or len(values) > len(self.words(cells)))


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The commonest width among the rows with values, if there are any, so that notes do not outvote a short table."""
    counts = Counter(len(row) for row in rows if any(map(is_value, row))) or Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)
