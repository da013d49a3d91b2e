"""A model as one SQL expression."""

import re
import string
from collections.abc import Sequence

from symfeat._errors import SymfeatError
from symfeat._export.emit import Dialect, emit
from symfeat._export.rewriting import program_for
from symfeat._export.routine import Routine
from symfeat._export.sql_dialects import DATABASES, Database, quoted_text

_SQLITE_STACK = 85  # of the 100 places that its parser had before version 3.46
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def sql_source(database: Database, routine: Routine) -> str:
    dialect, is_sqlite = database.dialect, database is DATABASES["sqlite"]
    if database.ignores_case:
        _check_distinct(routine.used, dialect)
    columns = {name: _column(database, routine, name) for name in routine.used}
    checked = routine.required if is_sqlite else routine.checked
    values = {
        name: value if name in routine.required or not is_sqlite else f"CASE WHEN {is_present} THEN {value} END"
        for name, (value, is_present) in columns.items()
    }
    [result] = emit(program_for(dialect, routine, innermost_first=is_sqlite), dialect, values, checked)
    tests = []
    for name in checked:
        levels = [dialect.text(v) if isinstance(v, str) else dialect.number(v) for v in routine.levels.get(name, ())]
        if not levels or (is_sqlite and name not in routine.as_text):
            tests.append(columns[name][1])
        if levels:
            tests.append(f"{values[name]} IN ({', '.join(levels)})")
    source = database.finite.format(result)
    source = f"CASE WHEN {_all(tests)} THEN {source} END" if tests else source
    dialect.check_length(len(source))
    if is_sqlite and _parser_stack(source) > _SQLITE_STACK:
        raise dialect.too_large("be nested too deeply for the parser")
    # No character of a name may end the comment, or pass for a driver's placeholder.
    remarks = routine.remarks({name: re.sub(r"\W", "_", name) for name in routine.used}, dates_are_numbers=False)
    return f"{source} /* {' '.join(remarks)} */" if remarks else source


def _column(database: Database, routine: Routine, name: str) -> tuple[str, str]:
    """The column's value, and a test that it has one."""
    quoted = quoted_text(name, database.quote)
    if name in routine.kinds:
        return (database.as_text if name in routine.as_text else "{0}").format(quoted), f"{quoted} IS NOT NULL"
    if routine.may_be_true_or_false(name) and database.true_or_false:
        quoted = database.true_or_false.format(quoted)
    return database.as_number.format(quoted), database.is_number.format(quoted)


def _all(tests: Sequence[str], most: int = 100) -> str:
    """The tests joined by AND, in groups, as each AND is a level of nesting."""
    if len(tests) <= most:
        return " AND ".join(tests)
    return _all([f"({_all(tests[i : i + most])})" for i in range(0, len(tests), most)])


def _check_distinct(names: Sequence[str], dialect: Dialect) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.translate(_ASCII_LOWER), name)) != name:
            raise SymfeatError(
                f"{dialect.name} ignores case, so it cannot tell the column {other!r} from {name!r}. "
                "Rename one, and fit again."
            )


def _parser_stack(source: str) -> int:
    """A bound on how many symbols SQLite's parser holds at once."""
    waiting, deepest = [[0]], 0  # for each open bracket or CASE: what it holds, then the rank of each pending operator
    costs = {"(": 1, "CASE": 1, ",": 5, "WHEN": 4, "THEN": 6, "ELSE": 4}
    ranks = {"AND": 0, "<": 1, ">": 1, "=": 1, "IN": 1, "+": 2, "-": 2, "*": 3, "/": 3}
    for token in re.findall(r"'[^']*'|`[^`]*`|\d[\d.]*(?:e[-+]?\d+)?|\w+\(?|\S", source):
        if token.endswith("(") or token == "CASE":
            waiting.append([costs.get(token, 3)])
        elif token in (")", "END"):
            waiting.pop()
        elif token in costs:
            waiting[-1] = [costs[token]]
        elif token in ranks:
            held, *pending = waiting[-1]
            waiting[-1] = [held, *(rank for rank in pending if rank < ranks[token]), ranks[token]]
        else:
            deepest = max(deepest, sum(level[0] + 2 * len(level[1:]) for level in waiting))
    return deepest
