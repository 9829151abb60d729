"""Environments whose mean outcome is a function of the chosen point."""
