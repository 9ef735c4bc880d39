import numpy as np
import pytest

import pcabench
from pcabench.runtime.budget import available_bytes, spare_bytes
from pcabench.runtime.resources import parse_budget


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def test_the_tightest_limit_above_a_container_counts_and_its_file_cache_is_free(tmp_path):
    files = {"proc/self/cgroup": "0::/pod/box"}
    for group, limit in {"": "max", "pod/": 9000, "pod/box/": 20000}.items():
        files |= {
            f"sys/fs/cgroup/{group}memory.max": limit,
            f"sys/fs/cgroup/{group}memory.current": 8000,
            f"sys/fs/cgroup/{group}memory.stat": "anon 5000\nactive_file 1000\ninactive_file 2000",
        }
    assert available_bytes(write(tmp_path, files)) == 4000


def test_the_older_control_groups_count_too(tmp_path):
    files = {
        "proc/self/cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": 9000,
        "sys/fs/cgroup/memory/memory.usage_in_bytes": 8000,
        "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 500",
    }
    assert available_bytes(write(tmp_path, files)) == 1500


@pytest.mark.parametrize(
    ("size", "count"), [("2GB", 2e9), ("1.5 GiB", 1.5 * 2**30), ("800m", 8e8), (3e9, 3e9)]
)
def test_sizes(size, count):
    assert parse_budget(size) == count


@pytest.mark.parametrize("size", ["2", "lots", "-1GB", "2,5GB", "100MB", "1e999GB"])
def test_a_budget_that_cannot_be_meant_is_refused(size):
    with pytest.raises(pcabench.InputError, match="memory budget"):
        parse_budget(size)


def test_what_the_process_holds_comes_off_the_budget(monkeypatch):
    monkeypatch.setattr("pcabench.runtime.budget.available_bytes", lambda: 10**12)
    with pcabench.memory_budget("20GB"):
        before = spare_bytes()
        held = np.ones(10**7)
        assert before - spare_bytes() == pytest.approx(held.nbytes, rel=0.1)
    assert spare_bytes() == 8e11
