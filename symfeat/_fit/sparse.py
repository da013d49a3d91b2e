"""The solver for `Sparse`: choose a subset of the terms, and fit it by ordinary least squares."""

import dataclasses
import math

from symfeat._errors import counted, warn
from symfeat._families.family import Family
from symfeat._families.gaussian import Sparse
from symfeat._fit.factorisation import factorise_target
from symfeat._fit.least_squares import solution_of
from symfeat._fit.ordinary import ordinary
from symfeat._fit.solution import Solution
from symfeat._language.nodes import ONE
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Sample
from symfeat._solvers.sparse import select_terms


def solve(plan: Plan, sample: Sample, family: Family, method: Sparse) -> Solution:
    factored, terms = factorise_target(plan, sample), plan.terms
    chosen = select_terms(
        factored.qr,
        factored.basis.expansion,
        rows=sample.census.rows,
        keep=[i for i, term in enumerate(terms) if term is ONE],
        max_terms=method.max_terms,
        complexity=[term.size for term in terms],
        target_norm=math.sqrt(factored.qr.target_squares) + abs(factored.design.centre) * sample.census.weight**0.5,
    )
    if not chosen:
        warn("No term explains the target. Sparse kept the first, as a model needs one; keep the intercept.")
    kept = factorise_target(plan.keeping(chosen or [0]), sample, refined=True)
    note = f"Sparse kept {len(kept.basis):,} of {counted(len(terms), 'term')}, so the standard errors are optimistic."
    # Every term had a chance, so all count towards the VC dimension.
    return dataclasses.replace(solution_of(kept, ordinary(kept), family, (note,)), vc_dimension=len(terms))
