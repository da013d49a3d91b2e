"""Holding rows out, and choosing between feature maps by cross-validation."""
