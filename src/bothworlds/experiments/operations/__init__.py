"""The logic that runs inside a transaction, independent of the database."""
