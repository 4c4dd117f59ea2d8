"""Timing calls and whole processes, and picking the peer to compare with."""

import json
import os
import pickle
import subprocess
import sys
import time
from typing import Any, NamedTuple

from scripts.benchmarks.records import COMMAND, EQUAL_COST, FUNCTION, Timing
from scripts.benchmarks.workspace import scratch

REPEAT_SECONDS, MOST_RUNS = 0.15, 20
SLOW_SECONDS = 1.5  # a peer that takes longer runs only once, unless that run was cold
# Fresh memory can cost seconds of system time on a virtual machine. A second run is spared that.
COLD_SHARE, MOST_COLD_SECONDS = 0.15, 10
# A child starts with its parent's peak memory, so a small launcher stands between.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
peak *= (1 if sys.platform == "darwin" else 1024)
print(f"\\n{time.perf_counter() - started} {peak / 1e6}", file=sys.stderr)
"""


class Run(NamedTuple):
    seconds: float
    value: Any = None  # what a call returned, or a process printed
    peak_mb: float | None = None
    cost: float | None = None


def log(text):
    print(text, file=sys.stderr, flush=True)


def run_call(call):
    started = time.perf_counter()
    value = call()
    return Run(time.perf_counter() - started, value)


def run_python(*arguments, **environment):
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, peak_mb = map(float, done.stderr.split()[-2:])
    return Run(seconds, done.stdout, peak_mb)


def run_apart(call):
    """In a new process, which imports only what `call` needs."""
    path = scratch("call.pickle")
    path.write_bytes(pickle.dumps(call))
    return run_python("-c", "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))()", path)


def cli(*arguments):
    return ["-m", "streamclust", *arguments, "--json", "--quiet"]


def flags(options):
    """Keywords as the command line's options."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def best(run, *arguments, is_peer=False):
    """The last of several runs, with the least of their times. The first may compile or import.

    They follow one another, since some peers' threads spin on after a call and would slow a rival.
    """
    os.sync()  # or the system would be writing a new input to disk on one of the cores
    before = _system_seconds()
    last = run(*arguments)
    system_share = (_system_seconds() - before) / last.seconds
    was_cold = system_share > COLD_SHARE and last.seconds < MOST_COLD_SECONDS
    if is_peer and last.seconds > SLOW_SECONDS and not was_cold:
        return last
    times = [last.seconds]
    while len(times) < MOST_RUNS and sum(times[1:]) < REPEAT_SECONDS:
        last = run(*arguments)
        times.append(last.seconds)
    return last._replace(seconds=min(times))


def _system_seconds():
    times = os.times()
    return times.system + times.children_system


def best_call(call, cost=None, is_peer=False):
    """With `cost`, what the call returns is scored and let go, since it can be large."""
    run = best(run_call, call, is_peer=is_peer)
    return run._replace(value=None, cost=cost(run.value)) if cost else run


def best_command(*arguments):
    return best(run_python, *cli(*arguments))


def time_peers(calls, cost=None):
    runs = {name: best_call(call, cost, is_peer=True) for name, call in calls.items()}
    for name, run in runs.items():
        log(f"    {name}: {run.seconds:.4f} s" + (f", cost {run.cost:.6g}" if cost else ""))
    return runs


def candidates(ours, peers):
    """The names of the peers of equal quality, fastest first; or else of the most accurate."""
    equal = [
        name
        for name, peer in peers.items()
        if ours.cost is None or peer.cost <= EQUAL_COST * ours.cost
    ]
    if equal or not peers:
        return sorted(equal, key=lambda name: peers[name].seconds)
    return [min(peers, key=lambda name: peers[name].cost)]


def compare(interface, ours, peers, variant=""):
    """Our run beside the best of the peers' runs."""
    timing = Timing(interface, ours.seconds, ours.peak_mb, variant=variant)
    if not peers:
        return timing
    name = candidates(ours, peers)[0]
    cost_ratio = None if ours.cost is None else peers[name].cost / ours.cost
    speed_up = peers[name].seconds / ours.seconds
    return timing._replace(peer=name, cost_ratio=cost_ratio, speed_up=speed_up)


def race(interface, call, peer_calls, cost=None, variant=""):
    """Our call against the peers' calls, all in this process."""
    return compare(interface, best_call(call, cost), time_peers(peer_calls, cost), variant)


def race_on_files(command, call, peer_calls, cost=None, prepare=lambda: None):
    """Our call against the peers' calls, and then our command against each as a whole process.

    With `cost`, which scores centres, our call returns a model and the peers' return centres.
    `prepare` runs, untimed, before each of our runs.
    """

    def prepared(run, *arguments):
        prepare()
        return run(*arguments)

    ours, peers = best(prepared, run_call, call), time_peers(peer_calls, cost)
    yield compare(FUNCTION, ours._replace(cost=cost and cost(ours.value.centers)), peers)
    ours = best(prepared, run_python, *cli(*command))
    ours = ours._replace(cost=cost and cost(printed_centers(ours)))

    def seconds_apart(name):
        return best(run_apart, peer_calls[name], is_peer=True).seconds

    yield compare(COMMAND, ours, retimed(ours, peers, seconds_apart))


def retimed(ours, peers, longer_seconds):
    """The candidates' runs for a job with more to do, as timed by `longer_seconds(name)`."""
    runs = {}
    for name in candidates(ours, peers):
        if any(run.seconds < peers[name].seconds for run in runs.values()):
            break  # the rest were slower than that even with less to do
        runs[name] = peers[name]._replace(seconds=longer_seconds(name))
    return runs


def printed_centers(run):
    return [cluster["center"] for cluster in json.loads(run.value)["clusters"]]
