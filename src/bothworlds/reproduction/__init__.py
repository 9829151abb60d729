"""The studies of `bothworlds reproduce`, which `figures.py` lists."""
