"""Numbers in, weights out. Solvers know nothing of terms, tables or files."""
