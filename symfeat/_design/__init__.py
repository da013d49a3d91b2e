"""From terms and training rows to a small problem for a solver: a good basis, and sums over blocks of rows."""
