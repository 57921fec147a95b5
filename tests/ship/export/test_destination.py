"""The manifest beside the exports, when several jobs write it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from envkiln.base.progress import Reporter
from envkiln.model.release import Release, ReleasedExport
from envkiln.ship.export.destination import MANIFEST, destination
from support.buckets import BUCKET, gcs_server, s3_server
from support.registries import front_of


def with_generation_checks(upstream):
    """The emulator ignores ifGenerationMatch. The service answers 412, and takes 0 to mean no object."""

    def answer(request):
        if wanted := parse_qs(urlsplit(request.path).query).get("ifGenerationMatch"):
            found = requests.get(f"{upstream}/storage/v1/b/{BUCKET}/o/rivals%2F{MANIFEST}")
            if wanted != [found.json()["generation"] if found.ok else "0"]:
                return 412, {"error": {"code": 412, "message": "conditionNotMet"}}
        return None

    return answer


@pytest.fixture
def address(request, monkeypatch):
    with ExitStack() as stack:
        if request.param == "s3":
            env = stack.enter_context(s3_server())
        else:
            env = stack.enter_context(gcs_server())
            emulator = env["STORAGE_EMULATOR_HOST"]
            front = stack.enter_context(front_of(emulator, with_generation_checks(emulator)))
            env["STORAGE_EMULATOR_HOST"] = f"http://{front}"
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        yield f"{request.param}://{BUCKET}/rivals"


def test_jobs_that_finish_at_once_in_a_folder_keep_each_others_entries(tmp_path):
    address, together = str(tmp_path / "shared"), threading.Barrier(8)

    def announce(number):
        place = destination(address, [])
        known = {"cell": f"a:{number}", "platform": "linux/amd64", "format": "sif", "digest": "", "sha256": ""}
        entry = ReleasedExport(**known, location=place.bucket.location(f"{number}.sif"), size=1)
        together.wait()
        place.announce(Release(exports=[entry]), Reporter())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(announce, range(8)))
    assert len(destination(address, []).release().exports) == 8


@pytest.mark.parametrize("address", ["s3", "gs"], indirect=True)
def test_a_job_that_is_overtaken_between_reading_and_writing_starts_over(address):
    bucket = destination(address, []).bucket

    def adding(word, overtaken_by=None):
        rivals = [overtaken_by] if overtaken_by else []

        def edit(old):
            if rivals:
                bucket.update(MANIFEST, adding(rivals.pop()))
            return b" ".join(sorted({word, *(old or b"").split()}))

        return edit

    bucket.update(MANIFEST, adding(b"a", overtaken_by=b"b"))
    bucket.update(MANIFEST, adding(b"c", overtaken_by=b"d"))
    assert bucket.read(MANIFEST) == b"a b c d"
