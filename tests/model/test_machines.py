"""A machine's cores and a container's limits may slow a job or refuse it, but never change it."""

import re

import numpy as np
import pytest

import streamclust
from streamclust.core.threads import using_affordable_threads
from streamclust.errors import OptionError, StreamclustWarning
from streamclust.machine import cgroup
from streamclust.machine.limits import capping_the_process
from streamclust.options import Options
from streamclust.passes.planning import _growing_tree_bytes, plan_memory
from tests.support import blobs, identical, write


@pytest.mark.parametrize(
    ("memberships", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, None, None),
        ("0::/", {"cpu.max": "150000 100000", "memory.max": "500"}, 2, 500),
        (
            "0::/pod/job",
            {
                "pod/cpu.max": "300 100",
                "pod/job/cpu.max": "800 100",
                "pod/memory.max": "700",
                "pod/job/memory.max": "max",
                "other/memory.max": "1",
            },
            3,
            700,
        ),
        (
            "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f\n0::/",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "50",
                "cpu,cpuacct/cpu.cfs_period_us": "100",
                "memory/memory.limit_in_bytes": "900",
                "memory/docker/1f/memory.limit_in_bytes": "800",
            },
            1,
            800,
        ),
        (
            "4:memory:/\n2:cpu:/",
            {
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100",
                "memory/memory.limit_in_bytes": "9223372036854771712",
            },
            None,
            None,
        ),
    ],
)
def test_the_lowest_limit_above_a_group_counts(
    tmp_path, monkeypatch, memberships, files, cores, memory
):
    for name, content in {**files, "memberships": memberships}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(cgroup, "_MOUNT", tmp_path)
    monkeypatch.setattr(cgroup, "_MEMBERSHIPS", tmp_path / "memberships")
    assert (cgroup.cpu_limit.__wrapped__(), cgroup.memory_limit.__wrapped__()) == (cores, memory)


@pytest.fixture
def confine(monkeypatch):
    """Set the container's limit in megabytes, but let this large process compile."""
    monkeypatch.setattr("streamclust.machine.limits.require_room_to_compile", lambda: None)
    return lambda size: monkeypatch.setattr(cgroup, "memory_limit", lambda: size and size * 10**6)


@pytest.mark.parametrize("width", [4, 300, 2000])
def test_only_the_pace_of_a_plan_depends_on_the_machine(confine, width):
    def reading(pace):
        return 8 * width * (2 * pace.batch_rows + 4 * pace.chunk_rows) + 16 * 10**6 * pace.threads

    options, settled, threads = Options(n_clusters=50), set(), {}
    for n_jobs, limit in [(1, None), (2, None), (256, None), (256, 990)]:
        confine(limit)
        with capping_the_process(), using_affordable_threads(n_jobs, options):
            plan = plan_memory(options, width, reading)
        settled.add((plan.max_entries, plan.pace.batch_rows, plan.method_bytes))
        threads[n_jobs] = plan.pace.threads
        scan_bytes = reading(plan.pace) + _growing_tree_bytes(plan.max_entries, width)
        assert 438e6 + scan_bytes + 4e6 * (plan.pace.threads - 2) <= options.memory
    assert len(settled) == 1
    assert threads[1] < threads[2] <= threads[256] < 256


def test_the_least_container_that_a_refusal_names_gives_the_same_summary(tmp_path, confine):
    rows = blobs(150_000, np.random.default_rng(0).uniform(0, 20, (4, 16)))[0]
    rows[::97, 5] = np.nan
    path = write(tmp_path / "t.parquet", rows)

    def fit(**options):
        with capping_the_process():
            return streamclust.fit(path, 4, **options)

    free = fit(n_jobs=256)
    confine(420)
    assert identical(free.summary, fit().summary)
    confine(410)
    with pytest.raises(OptionError, match=r"limit of 410MB .* memory=.410MB") as raised:
        fit()
    assert fit(memory="410MB").weights.sum() == free.weights.sum()
    confine(int(re.findall(r"at least (\d+)MB", str(raised.value))[0]))
    confined = fit(n_jobs=256)
    assert identical(free.summary, confined.summary)
    assert (free.centers == confined.centers).all()


def test_neither_threads_nor_a_container_condense_a_summary(confine):
    model = streamclust.fit(blobs(2500)[0], 4)
    options = {"method": "agglomerative", "linkage": "average"}
    with pytest.warns(StreamclustWarning, match="condensed"):
        few, many = (model.recluster(memory="60MB", n_jobs=n, **options) for n in (1, 256))
    assert (few.linkage_matrix == many.linkage_matrix).all()
    confine(280)
    with pytest.raises(OptionError, match="container's memory limit of 280MB"):
        model.recluster(**options)
