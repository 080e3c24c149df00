"""Cumulative link models with random intercepts, fitted by their marginal likelihood."""
