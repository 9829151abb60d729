import ast
import inspect
import os
import subprocess
import sys
import textwrap

import bothworlds as bw

# Their methods are the interface for authors of policies and environments, not for callers.
EXTENSION_PACKAGES = {"policies", "environments", "domains"}


def list_public_callables():
    """Yield (name, object) for public functions, classes and the methods that users call."""
    bounds = {f"bounds.{name}": getattr(bw.bounds, name) for name in bw.bounds.__all__}
    for name, value in ({name: getattr(bw, name) for name in bw.__all__} | bounds).items():
        if callable(value):
            yield name, value
        if inspect.isclass(value) and not set(value.__module__.split(".")) & EXTENSION_PACKAGES:
            for method_name, method in inspect.getmembers(value, callable):
                is_own = (getattr(method, "__module__", None) or "").startswith("bothworlds.")
                if is_own and not method_name.startswith("_"):
                    yield f"{name}.{method_name}", method


def parse_definition(value):
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def list_missing_sections(value):
    """Read the docstring from the source, since dataclasses generate a `__doc__`."""
    definition = parse_definition(value)
    docstring = ast.get_docstring(definition) or ""
    is_exception = inspect.isclass(value) and issubclass(value, Exception)
    required = {"Examples:": not is_exception}
    if not is_exception and inspect.signature(value).parameters.keys() - {"self"}:
        required["Args:"] = not (inspect.isclass(value) and "Attributes:" in docstring)
    if not inspect.isclass(value):
        required["Returns:"] = ast.unparse(definition.returns) != "None"
        required["Raises:"] = any(isinstance(node, ast.Raise) for node in ast.walk(definition))
    missing = [
        section for section, needed in required.items() if needed and section not in docstring
    ]
    return missing if docstring else ["docstring"]


def test_public_callables_have_complete_docstrings():
    missing = {name: list_missing_sections(value) for name, value in list_public_callables()}
    assert {name: sections for name, sections in missing.items() if sections} == {}


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "bothworlds", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "compare" in process.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "polars", "matplotlib", "sqlalchemy"}


def test_public_names_import_with_jit_disabled():
    command = [sys.executable, "-c", "from bothworlds import *"]
    subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
