import pytest

from benchmarks.data import DATA_DIRECTORY


@pytest.fixture(scope="session", name="real_data")
def get_data_directory():
    """Return the directory of third-party data sets, or skip the test if it is absent."""
    if not DATA_DIRECTORY.is_dir():
        pytest.skip(f"no third-party data in {DATA_DIRECTORY}")
    return DATA_DIRECTORY
