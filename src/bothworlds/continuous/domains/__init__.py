"""Action sets: convex sets, and finite sets of feature vectors."""
