import subprocess
import sys

import pytest

from bothworlds.server import process
from tests.server.conftest import TOKEN


@pytest.mark.parametrize(
    ("host", "token", "decision_token", "message"),
    [
        ("0.0.0.0", None, None, "needs a token"),
        ("::", None, None, "needs a token"),
        ("", None, None, "needs a token"),
        ("127.0.0.1", "short", None, "^token must have at least 16"),
        ("127.0.0.1", TOKEN, "short", "^decision_token must have at least 16"),
        ("127.0.0.1", None, TOKEN, "requires a different management token"),
        ("127.0.0.1", TOKEN, TOKEN, "requires a different management token"),
    ],
)
def test_unsafe_options_are_rejected(monkeypatch, host, token, decision_token, message):
    monkeypatch.setattr(process, "create_listener", lambda *_: pytest.fail("a socket was opened"))
    with pytest.raises(ValueError, match=message):
        process.serve_store(":memory:", host, 0, token=token, decision_token=decision_token)


@pytest.mark.slow
def test_first_requests_compile_nothing():
    code = """
import bothworlds as bw
from numba.core import dispatcher
from bothworlds.server.process import precompile_kernels

precompile_kernels()
dispatcher.Dispatcher.compile = None
with bw.Experiment.create(":memory:", "hero", 5, window=1e-6, default_reward=0) as hero:
    hero.decide_many(100)
    hero.decide(among=[1, 2])
    hero.settle()
    assert hero.summary()["settled"]
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)
