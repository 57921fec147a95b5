import hashlib
import io
import zipfile

import pytest
import zstandard

from envkiln.base.progress import Reporter
from envkiln.lock.conda.provided import provided_by
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import Fetcher
from support.advisories import conda
from support.packages import EVERY_REQUEST, answer, tar_bytes

LARGE = 2_000_000


@pytest.fixture
def large(made_up, repository):
    """A cell with one large wheel, which needs a small one."""
    repository.wheel("small")
    made_up.extend("pip: [large]")
    return repository.wheel("large", files={"large.py": "", "large.bin": "x" * LARGE}, requires=["small"])


def licences(made_up):
    """The scan starts from an empty cache, so that it must ask the server."""
    rows = made_up.json("scan", "--licences", env={"ENVKILN_CACHE": str(made_up.path / "other-cache")})["licences"]
    return {row["package"]: row["licence"] for row in rows}


@pytest.mark.parametrize("suffix_status", [501, 404], ids=["PyPI", "Nexus"])
def test_a_lock_reads_only_the_end_of_a_wheel(made_up, repository, large, suffix_status):
    repository.wheels.suffix_status = suffix_status
    made_up.envkiln("lock")
    assert made_up.locked("pypi").keys() == {"large", "small"}
    assert 0 < sum(repository.wheels.sizes) < LARGE / 10


@pytest.mark.parametrize("suffix_status", [501, 404], ids=["PyPI", "Nexus"])
def test_a_licence_scan_reads_only_the_end_of_a_wheel(made_up, repository, large, suffix_status):
    made_up.envkiln("lock")
    repository.wheels.suffix_status = suffix_status
    repository.wheels.sizes.clear()
    assert "large" in licences(made_up)
    assert 0 < sum(repository.wheels.sizes) < LARGE / 10


def test_a_server_with_no_ranges_gives_the_whole_wheel_or_its_metadata_file(made_up, repository, large):
    repository.wheels.has_ranges = False
    made_up.envkiln("lock")
    assert made_up.locked("pypi").keys() == {"large", "small"}
    repository.wheels.sizes.clear()
    large.with_name(f"{large.name}.metadata").write_text("Name: Large\nLicense-Expression: MIT\n")
    assert licences(made_up)["large"] == "MIT"
    assert sum(repository.wheels.sizes) < LARGE / 10


def test_a_wrong_part_is_no_error(made_up, repository, large):
    def first_byte(handler, data):
        repository.wheels.send(handler, data)

    def nonsense(handler, data):
        answer(handler, 206, b"?" * 100, {"Content-Range": f"bytes 0-99/{len(data)}"})

    repository.faults[large.name] = [first_byte, nonsense]
    made_up.envkiln("lock")
    assert made_up.locked("pypi").keys() == {"large", "small"}


def test_a_large_conda_package_is_read_whole_where_nexus_refuses_its_end(repository, tmp_path):
    parts = {"info": {"info/index.json": "{}"}, "pkg": {"site-packages/torch-2.dist-info/METADATA": "Name: torch\n"}}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, files in parts.items():
            archive.writestr(f"{name}-pytorch-2-0.tar.zst", zstandard.compress(tar_bytes(files)))
    repository.wheels.suffix_status = 404
    repository.faults[EVERY_REQUEST] = lambda handler: repository.wheels.send(handler, buffer.getvalue())
    pin = conda("pytorch", "2", noarch="python", size=10**9, sha256=hashlib.sha256(buffer.getvalue()).hexdigest())
    fetcher = Fetcher(Cache(tmp_path / "cache"), Reporter(), {"conda-forge": f"{repository.url}/channel"})
    assert list(provided_by([pin], fetcher)) == ["torch"]
