"""Bandit linear and convex optimisation: the action is a point in a domain."""
