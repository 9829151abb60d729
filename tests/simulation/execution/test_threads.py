"""Ctrl-C, sent to real processes."""

import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")

# Simulates the compiler with one long call that no signal handler can interrupt.
SLOW_COMPILER = """
import hashlib
from bothworlds.simulation.arm_job import ArmJob
def play_runs(*_):
    print("ready", flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
ArmJob.play_runs = play_runs
"""
RUNNING = """
import threading
bw.simulate("exp3", environment, 10)
threading.Timer(0.3, print, ["ready"], {"flush": True}).start()
"""
TIMEOUT_SECONDS = 5  # the work would take hours


def interrupt_process(process):
    try:
        process.send_signal(signal.SIGINT)
        return process.communicate(timeout=TIMEOUT_SECONDS)[1]
    finally:
        process.kill()


@pytest.mark.parametrize("setup", [RUNNING, SLOW_COMPILER], ids=["running", "compiling"])
def test_sigint_stops_script(setup):
    script = (
        f"import bothworlds as bw\nenvironment = bw.Bernoulli(losses=[0.1, 0.9])\n{setup}\n"
        "bw.simulate('exp3', environment, 10**12)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        assert "KeyboardInterrupt" in interrupt_process(process)


@pytest.mark.parametrize("delay_seconds", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_command_shows_progress_and_stops_during_compilation(tmp_path, delay_seconds):
    command = [sys.executable, "-m", "bothworlds", "compare", "--rounds", "1e10"]
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables) as process:
        assert process.stderr.readline().startswith("This will take roughly")
        assert process.stderr.readline() == "Simulating: 0%\n"
        time.sleep(delay_seconds)
        assert interrupt_process(process).strip() == ""
        assert process.returncode == 130
