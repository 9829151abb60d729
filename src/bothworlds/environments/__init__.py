"""The K-armed environments. These names load lazily, so listing scenarios imports no NumPy."""

import lazy_loader  # type: ignore[import-untyped]

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "corruption": ["Corrupted"],
        "empirical": ["Discrete"],
        "hard": ["StochasticallyConstrained"],
        "moving": ["Drifting", "Switching"],
        "tabular": ["Bernoulli", "Beta"],
    },
)
