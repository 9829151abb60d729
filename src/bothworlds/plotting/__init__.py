"""Figures. This package imports Matplotlib, so callers import it on first use."""
