import pytest

from envkiln.layers.parallelism import affordable_jobs

GIB = 1 << 30


@pytest.mark.parametrize(
    ("files", "jobs"),
    [
        ({}, 16),
        ({"proc/meminfo": "MemAvailable: 8388608 kB\n"}, 4),
        ({"sys/fs/cgroup/job/memory.max": str(8 * GIB), "sys/fs/cgroup/job/memory.stat": f"anon {2 * GIB}\n"}, 3),
        ({"sys/fs/cgroup/job/step/memory.max": "max", "sys/fs/cgroup/job/cpu.max": "150000 100000"}, 2),
        (
            {
                "sys/fs/cgroup/memory/old/memory.limit_in_bytes": str(GIB),
                "sys/fs/cgroup/memory/old/memory.stat": "rss 0",
            },
            1,
        ),
    ],
    ids=["cores", "free memory", "a parent cgroup's memory", "a CPU quota", "cgroup v1"],
)
def test_the_tightest_limit_decides(tmp_path, files, jobs):
    usual = {"proc/meminfo": "MemAvailable: 268435456 kB\n", "proc/self/cgroup": "4:memory:/old\n0::/job/step\n"}
    for name, text in (usual | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert affordable_jobs(16, tmp_path) == jobs
