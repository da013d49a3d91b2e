"""Fitting and pruning any formula, as machine code that is compiled once for a machine and allocates nothing."""
