"""HTTP throughput against an empty FastAPI route: python -m benchmarks.serve [STORE]"""

import argparse
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

import bothworlds as bw
from benchmarks.timing import print_header, print_row

METHOD = """# HTTP throughput

`wrk` keeps 64 connections busy (4 for batches) on the same machine as one server process. Each
experiment has 5 arms, and each commit is synced to {store}. Ids and keys are random. New decisions
have a window of 0.25 s, so settlement and learning are included. Each figure is the median of
{repeats} runs of {seconds} s. The ratio is to an empty FastAPI route on the same uvicorn settings.
"""
EMPTY_SERVER = """
from fastapi import FastAPI, Response
from bothworlds.server.process import create_listener, run_until_signal
app = FastAPI(openapi_url=None)
@app.post("/empty")
async def respond():
    return Response(b"{}", media_type="application/json")
run_until_signal(app, create_listener("127.0.0.1", 0))
"""
KNOWN_KEY_COUNT = 10_000
# In a body, $id is a new random string, $key a known key, and $number a digit.
WRK_SCRIPT = """
wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
math.randomseed(%(seed)d)
local generators = {
  id = function() return string.format("%%08x%%08x", math.random(2^31), math.random(2^31)) end,
  key = function() return math.random(%(key_count)d) - 1 end,
  number = function() return math.random(9) end,
}
local function substitute(name) return generators[name]() end
local template = [==[%(body)s]==]
function request() return wrk.format(nil, nil, nil, (template:gsub("%%$(%%a+)", substitute))) end
function done(run, latency)
  local e = run.errors
  local failed = e.connect + e.read + e.write + e.status + e.timeout
  print(run.requests, run.duration / 1e6, latency:percentile(99) / 1e3, failed)
end
"""


class Server(NamedTuple):
    url: str
    process: psutil.Process


class Case(NamedTuple):
    label: str
    path: str
    body: str
    item_count: int = 1
    policy: str | None = None


def repeat_item(field, item):
    return f'{{"{field}":[{",".join([item] * 1000)}]}}'


DECISIONS, EVENTS = "experiments/{}/decisions", "experiments/{}/events"
FLAG = "ofrep/v1/evaluate/flags/{}"
EVENT = '{"key":"$key","event_id":"$id","value":0.01}'
CONTEXT = ",".join(f'"x{index}":$number,"c{index}":"level-$number"' for index in range(5))
CASES = [
    Case("Decision, generated id", DECISIONS, "{}"),
    Case("Decision, caller's id", DECISIONS, '{"id":"$id"}'),
    Case("Decision, new key", DECISIONS, '{"key":"$id"}'),
    Case("Decision, returning key", DECISIONS, '{"key":"$key"}'),
    Case(
        "Decision, contextual, 10 features",
        DECISIONS,
        f'{{"context":{{{CONTEXT}}}}}',
        1,
        "contextual",
    ),
    Case("Event", EVENTS, EVENT),
    Case("OFREP, new key", FLAG, '{"context":{"targetingKey":"$id"}}'),
    Case("OFREP, returning key", FLAG, '{"context":{"targetingKey":"$key"}}'),
    Case("1,000 decisions, generated ids", DECISIONS + "/batch", '{"count":1000}', 1000),
    Case(
        "1,000 decisions, caller's ids",
        DECISIONS + "/batch",
        repeat_item("decisions", '{"id":"$id"}'),
        1000,
    ),
    Case("1,000 events", EVENTS + "/batch", repeat_item("events", EVENT), 1000),
]


@contextmanager
def start_server(*arguments):
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Server(server.stdout.readline().split()[-1], psutil.Process(server.pid))
        finally:
            server.terminate()


def measure_load(server, case, seconds):
    """Return items per second, the server's CPU microseconds per item, and p99 milliseconds."""
    url, connection_count = f"{server.url}/{case.path}", 64 if case.item_count == 1 else 4
    start_cpu_time = sum(server.process.cpu_times()[:2])
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        values = {"body": case.body, "seed": secrets.randbits(31), "key_count": KNOWN_KEY_COUNT}
        script.write(WRK_SCRIPT % values)
        script.flush()
        options = ["-t1", f"-c{connection_count}", f"-d{seconds}s", "--timeout=30s"]
        output = subprocess.check_output(["wrk", *options, "-s", script.name, url], text=True)
    cpu_time = sum(server.process.cpu_times()[:2]) - start_cpu_time
    count, duration, latency, failure_count = map(float, output.split()[-4:])
    if failure_count:
        sys.exit(f"{failure_count:.0f} requests to {url} failed")
    count *= case.item_count
    return count / duration, cpu_time / count * 1e6, latency


def measure_case(client, server, case, seconds):
    name, has_known_keys = secrets.token_hex(4), "$key" in case.body
    window = 3600 if has_known_keys else 0.25
    client.create_experiment(name, 5, window=window, default_reward=0, policy=case.policy)
    if has_known_keys:
        client.decide_many(name, KNOWN_KEY_COUNT, keys=range(KNOWN_KEY_COUNT))
    result = measure_load(server, case._replace(path=case.path.format(name)), seconds)
    while not has_known_keys and client.get_summary(name)["pending"]:
        time.sleep(0.1)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", nargs="?", help="a scratch store; by default a SQLite file")
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--match", default="", help="run only the cases with this in their label")
    options = parser.parse_args()
    store_type = "PostgreSQL" if "://" in (options.store or "") else "SQLite"
    print(METHOD.format(**vars(options) | {"store": store_type}))
    if not shutil.which("wrk"):
        return print("Skipped: `wrk` is not installed.")
    runs = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as directory,
        start_server("-c", EMPTY_SERVER) as empty_server,
        start_server(
            *("-m", "bothworlds", "serve", "--port", "0"),
            options.store or Path(directory, "site.db"),
        ) as server,
        bw.Client(server.url) as client,
    ):
        for _ in range(options.repeats):
            baseline = measure_load(empty_server, Case("", "empty", "{}"), options.seconds)
            runs["Empty route"].append((1, *baseline))
            for case in (case for case in CASES if options.match in case.label):
                result = measure_case(client, server, case, options.seconds)
                runs[case.label].append((result[0] / baseline[0], *result))
    print_header(
        "Request", "Items per second", "Ratio", "Server CPU, µs per item", "p99 latency, ms"
    )
    for label, measurements in runs.items():
        ratio, rate, cpu_time, latency = map(statistics.median, zip(*measurements, strict=True))
        print_row(label, f"{rate:,.0f}", f"{ratio:.2f}", f"{cpu_time:.1f}", f"{latency:.1f}")
    return None


if __name__ == "__main__":
    main()
