"""Means, lifts, data checks and the verdict, as pure functions of sufficient statistics."""
