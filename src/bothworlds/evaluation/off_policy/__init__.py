"""Off-policy evaluation: the value of a policy other than the one that wrote the log."""
