"""Exceptions that callers may need to distinguish."""


class UnknownExperiment(ValueError):
    """The store has no experiment with that name."""


class ExperimentExists(ValueError):
    """The name is in use. Creation never resets an experiment."""


class NotRunning(ValueError):
    """The experiment's status does not allow the operation."""


class StoreUnavailable(OSError):
    """The store is full, locked, moved or down. Retrying with the same ids is safe."""
