"""All SQL: connections, the schema and its migrations, and transactions."""
