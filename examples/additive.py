"""An additive model of a whole table, with a picture of what each column does.

Usage: python examples/additive.py [picture.png]
"""

import sys
from pathlib import Path

import symfeat as sf
from symfeat import plots

cars = Path(__file__).parent / "data/auto-mpg.csv"

model = sf.fit("mpg ~ s(.) + pairs(.)", cars)
print(model.formula.text(form="short"))

plots.effects(model, cars)[0].figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "additive.png")
