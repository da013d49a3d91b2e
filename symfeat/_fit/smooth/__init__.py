"""Fits with smooths and random intercepts, whose stiffness comes from REML."""
