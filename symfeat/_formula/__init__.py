"""Weights and terms as a formula to read, typeset or ship."""
