"""Numerical methods that several policies share."""
