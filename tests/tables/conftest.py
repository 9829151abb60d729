import pytest


@pytest.fixture(name="write_file")
def create_file_writer(tmp_path):
    """Return a function that writes text or bytes to a file whose name looks like a glob."""

    def write_file(content):
        path = tmp_path / "data [1].dat"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file
