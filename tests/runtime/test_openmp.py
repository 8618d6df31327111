import json
import os
import subprocess
import sys

import pytest

CROWDED = """
import json, os, resource, threading, time
cores = set(sorted(os.sched_getaffinity(0))[:2])
os.sched_setaffinity(0, cores)
import torch
from umap_ext.neural.training import torch_threads

def sleeps():
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw

torch.set_num_threads(2)
values = torch.rand(200_000)
before = values.sum().item()  # which starts torch's threads, as a user's own work would
with torch_threads(2):
    team = list(map(int, os.listdir("/proc/self/task")))
    for thread in team:  # two threads on one core, as beside a busy process
        os.sched_setaffinity(thread, {min(cores)})
    start = sleeps()
    sums = {values.sum().item() for _ in range(2000)}
print(json.dumps({"same": sums == {before}, "sleeps": sleeps() - start}))
"""
AFTERWARDS = """
import json, os, time
import torch
from umap_ext.neural.training import torch_threads
from umap_ext.runtime import openmp

def threads():
    return {int(name): os.sched_getaffinity(int(name)) for name in os.listdir("/proc/self/task")}

def held():
    try:
        return [thread for thread, cores in threads().items() if cores != os.sched_getaffinity(0)]
    except OSError:  # a thread ended
        return held()

openmp.MAX_QUEUED, openmp.TWO_CORES = -1, 100
values = torch.rand(200_000)
with torch_threads(2):
    while not (workers := held()):
        values.sum()
while held():
    time.sleep(0.01)
print(json.dumps({"caller": os.getpid(), "workers": workers}))
"""
pytestmark = pytest.mark.skipif(
    not os.path.exists("/proc/self/schedstat") or len(os.sched_getaffinity(0)) < 2,
    reason="needs Linux and two cores",
)


def run(script):
    plain = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    return json.loads(subprocess.check_output([sys.executable, "-c", script], env=plain, timeout=120))


def test_threads_that_lack_cores_sleep_and_give_the_same_sums():
    found = run(CROWDED)
    assert found["same"] and found["sleeps"] > 1000


def test_only_workers_are_held_to_a_core_and_they_are_let_go():
    found = run(AFTERWARDS)
    assert found["workers"] and found["caller"] not in found["workers"]
