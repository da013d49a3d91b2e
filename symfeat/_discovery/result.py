"""What `discover` returns."""

from dataclasses import dataclass

from symfeat._model.model import Model
from symfeat._model.report import Report
from symfeat._model.summary import figures, row_count
from symfeat._model.tables import Printout, Results, as_text


@dataclass(frozen=True, repr=False)
class Discovery:
    best: Model  # Like every model of the table, it is refitted on all rows but the test rows.
    table: Results
    test: Report | None  # This scores the best alone, on the rows that test= set aside.

    def __repr__(self) -> str:
        end = f"\nThe best on the test set, {row_count(self.test)}: {figures(self.test)}" if self.test else ""
        return printed_front(self) + end

    def _repr_html_(self) -> str:
        return Printout(self)._repr_html_()


def metric_of(found: Discovery) -> str:
    return "RMSE" if found.best.classes is None else "NLL"


def printed_front(found: Discovery) -> str:
    cells = [["size", f"train {metric_of(found)}", "validation", "", "formula"]]
    for row in found.table:
        errors = f"{row.train_error:.4g}", f"{row.validation_error:.4g}"
        cells.append([str(row.size), *errors, "best" * (row.model is found.best), str(row.model.formula)])
    return f"{as_text(cells, [4])}\n\nThe validation rows chose the best, so its errors are optimistic."
