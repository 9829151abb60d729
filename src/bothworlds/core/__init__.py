"""The numeric core: kernel types and primitives, compilation, state and validation."""
