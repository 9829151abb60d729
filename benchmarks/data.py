"""The location of third-party data sets, which are not part of the repository."""

import os
from pathlib import Path

DATA_DIRECTORY = Path(
    os.environ.get("BOTHWORLDS_DATA", Path(__file__).parents[2] / "shared" / "data")
)
