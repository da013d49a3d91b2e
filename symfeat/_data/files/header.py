"""Which of the lines above the data name its columns."""

import re
from collections.abc import Sequence

from symfeat._data.files.cells import content_of_cell, is_value
from symfeat._data.files.records import Dialect, Record
from symfeat._data.files.shape import Shape
from symfeat._data.files.sources import InputFile
from symfeat._errors import DataError, read_option

_UNIT = re.compile(
    r"[pnuµμmcdhkMG]?(?:m|g|s|A|K|mol|Hz|N|Nm|Pa|J|W|V|F|C|Ω|[lL]|M|eV|bar|Wh|Ah|rad|cal|Gy|Sv|Bq)|[numµμ][STH]|[kMGT]B|h"
    r"|(?i:sec|min|hr|yr|deg[cf]?|rpm|pp[mb]|psi|atm|torr|mmhg|db|in|ft|mi|lbf?|oz|mph|kph|hp|gal|cc|px|au|a\.u|pct"
    r"|usd|eur|gbp|percent|celsius|kelvin|fahrenheit|feet|inch(?:es)?|(?:day|hour|week|month|year|count|unit)s"
    r"|(?:kilo|centi|milli|micro|nano)?(?:sec|second|minute|met(?:er|re)|gram|lit(?:er|re)|volt|amp|ampere|ohm|watt"
    r"|newton|joule|pascal|degree|radian|pound|mile|dollar|euro|tonne|lb|hr)s?|k?ohm)"
)


def are_names(cells: Sequence[str], shape: Shape) -> bool:
    """Whether it has words over the typed columns. Beside values it needs two, as one may be a stray in a row."""
    return _fresh_words(cells, shape) > 1 if shape.values(cells) else bool(shape.words(cells))


def find_header(above: Sequence[Record], shape: Shape, separator: str, file: InputFile) -> list[Record]:
    """The last of the fullest lines of names, followed by any lines of units under it."""
    header = list[Record]()
    for previous, record in zip([None, *above], above, strict=False):
        if header and previous is header[-1] and _are_units(record.cells, header[0].cells, shape, separator):
            header.append(record)
        elif shape.fits(record.cells) and are_names(record.cells, shape):
            header = [record] if not header or _replaces(record, header[0], above, shape, file) else header
    return header


def commented_header(above: Sequence[Record], shape: Shape, dialect: Dialect, file: InputFile) -> list[Record]:
    """Finds a header among comments, as `numpy.savetxt` writes `# x y` just above the data."""
    lines = list[Record]()
    for record in [each for each in above if each.is_comment and any(map(str.isalnum, "".join(each.cells)))][-2:]:
        cells = [cell.rstrip(",") for cell in record.cells] if dialect.separator == " " else record.cells
        cells = cells[0].split(",") if len(cells) == 1 else cells
        if not cells[0]:  # the mark is a cell of its own, and may name a column
            cells = [dialect.mark, *cells[1:]] if len(cells) == shape.width else cells[1:]
        is_prose = any(map(is_value, cells)) or (len(cells) == 1 and " " in cells[0])
        lines = [] if is_prose or not shape.fits(cells) else [*lines, record._replace(cells=cells)]
    return find_header(lines[-1:] if shape.width == 1 else lines, shape, dialect.separator, file)


def _fresh_words(cells: Sequence[str], shape: Shape) -> int:
    return len(set(shape.words(cells)).difference(shape.strays))


def _replaces(lower: Record, upper: Record, above: Sequence[Record], shape: Shape, file: InputFile) -> bool:
    """Whether the lower line is the header, so that the upper one is a title."""
    gain = sum(bool(lower.cells[i]) - bool(upper.cells[i]) for i in shape.used if i > 0)  # an index has no name
    if gain:
        return gain > 0
    # One word may be a stray in the first row, unless the upper line does not look like the top of a table.
    is_loose = any(map(is_value, upper.cells)) or any(not shape.fits(r.cells) for r in above if upper < r < lower)
    if shape.values(lower.cells) or _fresh_words(lower.cells, shape) < 2 - is_loose:
        return False
    # A name that stands over two columns in turn could give the wrong one with no error.
    if any(new and new != old and new in upper.cells for new, old in zip(lower.cells, upper.cells, strict=False)):
        raise DataError(
            f"Line {upper.line} or line {lower.line} of {file} could name the columns. If it is the second, give ",
            *(read_option("skip", lower.line - 1), "; if it is the first, delete the second."),
        )
    return True


def _are_units(cells: Sequence[str], names: Sequence[str], shape: Shape, separator: str) -> bool:
    """Whether at least half of its cells are units, and it cannot be a row with a stray word."""
    given = [
        c for i, c in enumerate(cells) if content_of_cell(c) != "missing" and c not in ("1", "-", *names[i : i + 1])
    ]
    units = sum(_is_unit(cell) for cell in given if cell not in shape.strays)
    if not units or any(map(is_value, given)) or len(shape.words(cells)) < 1 + (units < len(given)):
        return False
    # Where the line above may be prose, it takes more to show that it is the header.
    return 2 * units >= len(given) + (separator == " " or any(" " in name for name in names))


def _is_unit(cell: str) -> bool:
    """Whether it is in brackets, or has only known units and signs, as kg/m^3 and °C do."""
    if re.fullmatch(r"\[.*\]|\(.*\)", cell):
        return True
    words = re.findall(r"a\.u|[^\W\d_²³¹]+", cell)
    is_numbered = re.fullmatch(r"[A-Z]\d|\w[014-9]", cell)  # a name such as V1, unlike m2
    return not is_numbered and all(map(_UNIT.fullmatch, words)) and bool(words or re.search("[-=%‰°$€£]", cell[-1:]))
