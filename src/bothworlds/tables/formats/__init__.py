"""File formats and data frames, each opened as a `TableSource`."""
