"""Detection of what a table holds, and its conversion to validated arrays."""
