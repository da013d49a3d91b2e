"""What the families of classifiers share: finding the classes, and telling which of them each row is in."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats, Label, Labels
from symfeat._errors import DataError, listing
from symfeat._families.auc import Pairs, Scores, mean_auc, sums_and_sides
from symfeat._families.family import Family, Scorer, Totals
from symfeat._language import nodes
from symfeat._language.nodes import ONE, Node, apply
from symfeat._rows.sample import Batch, Sample
from symfeat._rows.statistics import Statistics
from symfeat._solvers.newton import Outcome

MAX_CLASSES = 100

_SEPARATION = {
    "separated": (
        "The terms separate the classes perfectly, by {}, so the likelihood has no maximum. These weights are finite "
        "and separate the classes, but their size and their standard errors mean nothing. Add a penalty."
    ),
    "partly separated": (
        "The terms separate some of the rows perfectly, so the weights of {} grow without limit, and their size and "
        "standard errors mean nothing. Use fewer terms, or add a penalty."
    ),
}


class Classifier(Family):
    """With two classes there is one score, and `y` is -1 on a row of the first class and 1 on one of the second."""

    most_classes: ClassVar[int] = MAX_CLASSES
    misclassified = "s*y <= 0"

    def for_target(self, sample: Sample) -> Family:
        return self.of(_classes(sample))

    def check(self, sample: Sample) -> None:
        def look(batch: Batch) -> None:
            class_indices(self.classes, batch, sample.target.node)

        sample.reduce(look, lambda *_: None)

    def response(self, target: Node) -> Node:
        is_second = apply("==", target, nodes.literal(self.classes[1]))
        return apply("-", apply("+", is_second, is_second), ONE)

    def output(self, score: Node) -> Node:
        return score

    def predictions(self, values: Floats) -> NDArray[Any]:
        classes = np.array(self.classes)
        labels, unknown = classes[decided(values)], np.isnan(values).any(axis=1)
        blank: Any = None if classes.dtype.kind == "U" else np.nan
        return np.where(unknown, blank, labels) if unknown.any() else labels

    def separation_note(self, outcome: Outcome) -> str | None:
        return _SEPARATION.get(outcome)

    def ranks_and_losses(self, scores: Floats, own: NDArray[np.intp], batch: Batch, target: Node) -> tuple[Floats, Any]:
        """What orders the rows by their chance of each class, with one column for two, and each row's NLL if any."""
        return scores, self.on_rows([self.loss], scores, batch, target)[0] if self.has_probabilities else None

    def totals(self, sample: Sample, scorer: Scorer) -> Totals:
        target, is_binary = sample.target.node, len(self.classes) == 2

        def figures(batch: Batch) -> tuple[dict[str, NDArray[Any]], Pairs]:
            scores, own = scorer(batch), class_indices(self.classes, batch, target)
            ranks, loss = self.ranks_and_losses(scores, own, batch, target)
            pairs = []
            for i, column in enumerate(ranks.T, is_binary):
                member = own == i
                pairs.append((Scores.where(member, column, batch.weight), Scores.where(~member, column, batch.weight)))
            wrong = (decided(scores) != own) | np.isnan(scores).any(axis=1)
            return {"misclassified": wrong, **({} if loss is None else {"nll": loss})}, pairs

        sums, sides = sums_and_sides(sample, figures)
        counts = [side.total for side in (sides[0] if is_binary else [members for members, _ in sides])]
        total = sum(counts)
        if self.has_probabilities:
            sums["deviance"] = 2 * sums["nll"]
            sums["null_deviance"] = 2 * sum(count * math.log(total / count) for count in counts if count)
        return Totals(**sums, auc=mean_auc(sides), base_rate=(counts[0] if is_binary else max(counts)) / total)


def _classes(sample: Sample) -> tuple[Label, ...]:
    target, statistics = sample.target, Statistics(sample)
    labels: list[Any]
    if sample.target_is_text:
        labels = sorted(statistics.levels(target.node))
    else:
        low, high = sample.target_range  # which refuses a target that is not finite

        def has_others(batch: Batch) -> bool:
            values = batch.values(target.node)
            return bool(np.count_nonzero((low < values) & (values < high)))

        is_pair = low < high and not sample.reduce(has_others, max)  # which needs no sort
        labels = [low + 0.0, high + 0.0] if is_pair else statistics.distinct(target.node, MAX_CLASSES + 1)
        whole = all(label.is_integer() and abs(label) < 2**53 for label in labels)
        # Whole numbers that hardly ever repeat are measurements too.
        if len(labels) > 2 and (not whole or len(labels) > min(MAX_CLASSES, max(10, sample.census.rows / 2))):
            shown = listing([f"{label:g}" for label in labels[:4]])
            raise DataError(
                f"The target is continuous ({shown}, ...), but a classifier "
                f'needs up to {MAX_CLASSES} classes. Use least squares, or a comparison such as "wage > 250". '
                "For shares of trials, give their counts as the sample weight."
            )
        labels = [bool(label) if target.is_bool else int(label) if whole else label for label in labels]
    if len(labels) < 2:
        raise DataError(f"The target has only one class, {labels[0]!r}. A classifier needs rows of two or more.")
    if len(labels) > MAX_CLASSES:
        raise DataError(f"The target has {len(labels):,} classes, and the limit is {MAX_CLASSES}. Group them.")
    return tuple(labels)


def class_indices(classes: tuple[Label, ...], batch: Batch, target: Node) -> NDArray[np.intp]:
    """The place of each row's class among the classes. It is an error if a row has another."""
    column = batch.block.columns[target.value] if target.op == "input" else None
    if isinstance(column, Labels):
        found = column.encode([label for label in classes if isinstance(label, str)]).astype(np.intp)
    else:
        values = batch.values(target)
        known = np.array([np.inf if isinstance(label, str) else label for label in classes], np.float64)
        is_pair = len(known) == 2  # which needs no search
        found = (values > known[0]).astype(np.intp) if is_pair else np.searchsorted(known[:-1], values)
        found[known[found] != values] = -1
    if (found < 0).any():
        row = found.argmin()
        label = column.levels[column.codes[row]] if isinstance(column, Labels) else float(values[row])
        raise DataError(
            f"The target is {label!r} in row {batch.numbers[row]} (counting from 0), but the model's classes are "
            f"{listing([repr(label) for label in classes])}."
        )
    return found


def decided(scores: Floats) -> NDArray[np.intp]:
    """The class that each row's scores pick. With one score, 0 is the second class."""
    return (scores[:, 0] >= 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)
