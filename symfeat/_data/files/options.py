"""The options of reading, checked."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from symfeat._data.date_text import check_format
from symfeat._data.files.cells import Markers
from symfeat._data.files.numerals import other_mark
from symfeat._data.files.records import USUAL_MARK
from symfeat._errors import DataError, read_option

SEPARATORS = "\t;|, "  # the comma loses a tie to those before it, as it may be the decimal mark


@dataclass
class ReadOptions:
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of the inputs that a model knows to be text
    na: Any = ()
    text: Any = ()
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    skip: int | None = None
    comment: str | None = None
    sheet: str | None = None
    separator: str | None = None
    footer: int | None = None
    is_large: bool = False  # whether there is enough text to repay the time that importing Arrow takes

    def __post_init__(self) -> None:
        self.na = [self.na] if isinstance(self.na, str | int | float) else list(self.na)
        self.text = [self.text] if isinstance(self.text, str) else list(self.text)
        if self.decimal not in (None, ".", ","):
            raise DataError(f"The decimal mark cannot be {self.decimal!r}; give a point or a comma.")
        if self.thousands not in (None, *".,'’ \xa0\u202f") or (self.thousands and self.thousands == self.decimal):
            remedy = "a comma, a point, a space or an apostrophe, and differ from the decimal mark"
            raise DataError(read_option("thousands", self.thousands), f" must be {remedy}.")
        if self.thousands in (".", ","):
            self.decimal = other_mark(self.thousands)
        if self.date_format is not None:
            check_format(self.date_format)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise DataError(f"There is no encoding {self.encoding!r}; give one such as cp1252 or utf-16.") from None
        for name, count in ("skip", self.skip), ("footer", self.footer):
            if not (count is None or (isinstance(count, numbers.Integral) and count >= 0)):
                raise DataError(read_option(name, count), " must be a number of lines, 0 or more.")
        self.separator = "\t" if self.separator == r"\t" else self.separator
        if self.separator not in (None, *SEPARATORS):
            raise DataError(read_option("separator", self.separator), r" must be one of , ; | \t or a space.")
        if not isinstance(self.comment, str | None) or set(self.comment or "") & set('" \t\r\n'):
            raise DataError(read_option("comment", self.comment), " must be a mark such as # or //, or empty for none.")
        if self.comment is None and any(level[:1] == "#" for known in self.levels.values() for level in known):
            self.comment = ""

    @property
    def skipped(self) -> int:
        return self.skip or 0

    @property
    def mark(self) -> str:
        return USUAL_MARK if self.comment is None else self.comment

    @property
    def markers(self) -> Markers:
        return Markers.of(self.na)

    def labelled(self, always: Sequence[str]) -> dict[str, Markers]:
        """The columns that are text whatever they hold. Markers such as NA may be labels there, but for `always`."""
        explicit = Markers.of(self.na, always)
        return {
            name: replace(self.markers, levels=frozenset(level for level in known if level not in explicit))
            for name, known in self.levels.items()
        } | dict.fromkeys(self.text, explicit)
