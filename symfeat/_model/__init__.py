"""A fitted model: what it holds, what users ask of it, and how it is reported."""
