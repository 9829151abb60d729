"""Bandit decisions that stay good when outcomes drift, are corrupted or are adversarial.

Each name loads on first use, so that importing the package costs no time.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
