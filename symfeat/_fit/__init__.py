"""The one place that joins the parts: data and terms to a basis, a solver, and a model."""
