"""Policies for bandit linear and convex optimisation, one paper per module."""
