"""What the fused loops earn: predictions with them, with the kernel alone, and by the peers."""

from unittest import mock

from peers import Case, predictors
from timing import machine, race

import symfeat as sf
from symfeat._engine.cpu.fusing import Fusing

CASES = {
    "cubic": ("poly(3)", 8, 500_000),
    "mixed": ("1, _, _**2, sin(_), cos(_), exp(_), sigmoid(_)", 4, 2_000_000),
    "degree 12": ("poly(12)", 1, 1_000_000),
    "30 inputs": ("poly(2)", 30, 50_000),
    "splines, categories": ("1, onehot(x2), spline(x1, 5)*onehot(x2)", 2, 500_000),
}


def _race(name, case):
    model = sf.fit(case.phi, case.X, case.y)

    def unfused():
        with mock.patch.object(Fusing, "loop_for", return_value=None):
            return model.predict(case.X)

    peers = predictors(case, model.weights, everyone=False)
    race(f"predict, {name}", lambda: model.predict(case.X), {"the kernel alone": unfused, **peers}, seconds=0.5)


if __name__ == "__main__":
    print(machine())
    for name, shape in CASES.items():
        _race(name, Case(*shape))
