"""Downloads from a server that cuts, stalls, throttles and lies."""

import random
import socket
import time

import pytest

from envkiln.base.errors import EnvkilnError
from envkiln.base.hashing import file_sha256
from envkiln.base.progress import Reporter
from envkiln.model.lock import Tarball
from envkiln.store.cache import Cache
from envkiln.store.fetch import http
from envkiln.store.fetch.fetcher import Fetcher

DATA = random.Random(0).randbytes(9 << 20)


def sends(most, *, then_stalls=False, ranges=True):
    """Promises the whole rest, and hangs up after `most` bytes."""

    def answer(handler, data):
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1]) if ranges else 0
        handler.send_response(206 if start else 200)
        handler.send_header("Content-Length", len(data) - start)
        handler.end_headers()
        handler.wfile.write(data[start : start + most])
        if then_stalls:
            stays_silent(handler)

    return answer


def refuses(status, seconds):
    def answer(handler, _):
        handler.send_response(status)
        handler.send_header("Retry-After", seconds)
        handler.end_headers()

    return answer


def stays_silent(handler, *_):
    """Says nothing until the client hangs up."""
    handler.rfile.read()


def lies(handler, data):
    sends(len(data))(handler, data[::-1])


@pytest.fixture
def fetch(repository, tmp_path, monkeypatch):
    """Takes the server's next answers. After them it behaves."""
    monkeypatch.setenv("ENVKILN_TIMEOUT", "1")
    wanted = Tarball(file="big.tar", sha256=file_sha256(repository.publish("big", "big.tar", DATA)))

    def fetch(*faults):
        repository.faults["big.tar"] = list(faults)
        addresses = {wanted.sha256: f"{repository.url}/simple/big/big.tar"}
        return Fetcher(Cache(tmp_path / "cache"), Reporter(), addresses=addresses).get(wanted)

    return fetch


@pytest.mark.parametrize(
    "faults",
    [
        [sends(1_200_000)] * 8,
        [sends(2 << 20), sends(3 << 20, ranges=False)],
        [sends(300_000, then_stalls=True)] * 6,
        [stays_silent],
    ],
    ids=["cut again and again", "cut, with no ranges", "stalled midway", "stalled at once"],
)
def test_a_download_goes_on(fetch, repository, faults):
    assert fetch(*faults).read_bytes() == DATA
    assert not repository.faults["big.tar"]


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_obeyed(fetch, status):
    start = time.monotonic()
    assert fetch(refuses(status, 2)).read_bytes() == DATA
    assert time.monotonic() - start >= 2


@pytest.mark.parametrize(
    ("faults", "words"),
    [([sends(0)] * 9, "can't fetch"), ([refuses(403, 0)], "403"), ([lies], "not the locked")],
    ids=["always cut", "forbidden", "other bytes"],
)
def test_a_download_that_fails_keeps_nothing_and_the_next_works(fetch, tmp_path, faults, words):
    with pytest.raises(EnvkilnError, match=words):
        fetch(*faults)
    assert not any(tmp_path.glob("cache/downloads/*"))
    assert fetch().read_bytes() == DATA


def test_a_damaged_download_is_fetched_again(fetch):
    fetch().write_bytes(DATA[:-1] + b"!")
    assert fetch().read_bytes() == DATA


def test_a_failed_connection_is_reported_by_its_reason(tmp_path):
    with socket.socket() as closed, pytest.raises(EnvkilnError, match=r"\(127\.0\.0\.1: Connection refused\)"):
        closed.bind(("127.0.0.1", 0))
        http.download(f"https://127.0.0.1:{closed.getsockname()[1]}/a.zip", tmp_path / "a.zip", lambda _: None)
