"""The disk cache and its fallbacks. These rely on Numba's internals, so use fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import bothworlds
from bothworlds.core.compilation import compile_entry, kernel
from bothworlds.core.maths import log

# Prints two results of kernels that are closures of one factory, and the number of compilations.
SCRIPT = """
from numba.core import event
from bothworlds.core.probe import make_logarithm
from bothworlds.core.state import compile_for_python
with event.install_recorder("numba:compile") as compilations:
    results = [compile_for_python(make_logarithm(scale))(3.0) for scale in (1.0, 2.0)]
print(*results, len(compilations.buffer))
"""

PROBE_MODULE = """
from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log
def make_logarithm(scale):
    @kernel
    def compute_logarithm(x: float):
        return max(scale * log(x), 0.0)
    return compute_logarithm
"""

LOG_3 = 1.0986122886681098


@pytest.fixture(name="package")
def copy_package(tmp_path):
    """Copy the package without its cache, and add a module with a cheap kernel."""
    source, ignore = Path(bothworlds.__file__).parent, shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(source, tmp_path / "bothworlds", ignore=ignore)
    (package / "core" / "probe.py").write_text(PROBE_MODULE)
    return package


def run_script(package, **variables):
    # With bytecode files, the first process loads its code differently from the second.
    excluded = "NUMBA_CACHE_DIR", "PYTHONDONTWRITEBYTECODE"
    inherited = {name: value for name, value in os.environ.items() if name not in excluded}
    output = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], cwd=package.parent, env=inherited | variables, text=True
    )
    return [float(word) for word in output.split()]


def test_second_process_uses_cache_until_a_callee_is_edited(package):
    *results, compilation_count = run_script(package, NUMBA_DISABLE_JIT="1")
    assert results == pytest.approx([LOG_3, 2 * LOG_3])
    assert compilation_count > 0
    assert run_script(package) == [*results, 0]

    callee = package / "core" / "maths.py"
    callee.write_text(callee.read_text().replace("SERIES = tuple(2 /", "SERIES = tuple(3 /"))
    assert run_script(package)[0] != pytest.approx(LOG_3, rel=1e-4)


@pytest.fixture(name="cache_directory")
def set_cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path / "bothworlds"


def compute_log_3():
    """Compile or load `log`, bypassing the in-process cache."""
    return compile_entry.__wrapped__(log, (numba.float64,), False)(3.0)


DAMAGES = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "overwritten": lambda content: content[:200] + bytes(2_000) + content[2_200:],
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_cache_file_is_replaced(cache_directory, damage):
    compute_log_3()
    (path,) = cache_directory.iterdir()
    damaged = DAMAGES[damage](path.read_bytes())
    path.write_bytes(damaged)
    assert compute_log_3() == pytest.approx(LOG_3)
    assert path.read_bytes() != damaged


def test_unwritable_cache_directory_is_a_miss(cache_directory):
    cache_directory.touch()  # a regular file blocks root too
    assert compute_log_3() == pytest.approx(LOG_3)


def test_full_disk_is_a_miss_and_leaves_no_file(cache_directory, monkeypatch):
    def fail_write(path, content):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail_write)
    assert compute_log_3() == pytest.approx(LOG_3)
    assert not list(cache_directory.iterdir())


def test_user_kernel_is_not_cached(cache_directory):
    @kernel
    def double_value(x):
        return 2 * x

    assert compile_entry(double_value, (numba.float64,), False)(2.0) == 4
    assert not cache_directory.exists()
