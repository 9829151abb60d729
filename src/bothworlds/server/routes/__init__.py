"""The HTTP routes, a module per group."""
