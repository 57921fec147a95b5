import hashlib
import random
import sys

import pytest

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.store.buckets import open_bucket
from envkiln.store.buckets.bucket import PART_SIZE
from support.buckets import BUCKET, gcs_server, s3_server


@pytest.fixture(scope="module", autouse=True)
def servers():
    with s3_server() as s3, gcs_server() as gcs, pytest.MonkeyPatch.context() as patch:
        for name, value in (s3 | gcs).items():
            patch.setenv(name, value)
        yield


@pytest.fixture(params=["folder", "s3", "gs"])
def bucket(request, tmp_path):
    top = tmp_path if request.param == "folder" else f"{request.param}://{BUCKET}"
    opened = open_bucket(f"{top}/{tmp_path.name}/a prefix/")
    opened.require_usable()
    return opened


@pytest.fixture
def small(tmp_path):
    (path := tmp_path / "small").write_bytes(b"one")
    return path


@pytest.fixture
def large(tmp_path):
    (path := tmp_path / "large").write_bytes(random.Random(0).randbytes(PART_SIZE + 1000))
    return path


def test_a_file_comes_back_as_it_went(bucket, large, tmp_path):
    stored = bucket.upload(large, "deep/é+1.sqsh")
    assert stored.location.endswith("/a prefix/deep/é+1.sqsh")
    assert stored.sha256 == bucket.checksum("deep/é+1.sqsh") == hashlib.sha256(large.read_bytes()).hexdigest()
    assert bucket.download("deep/é+1.sqsh", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == large.read_bytes()


def test_only_other_content_travels_again(bucket, small):
    assert [bucket.upload(small, "file").sent for _ in range(2)] == [True, False]
    small.write_bytes(b"two")
    assert bucket.upload(small, "file").sent
    assert bucket.checksum("file") == hashlib.sha256(b"two").hexdigest()


def test_a_missing_file_is_no_error(bucket, small):
    assert not bucket.exists("none")
    assert not bucket.download("none", small)
    assert small.read_bytes() == b"one"


def test_s3_gets_large_files_in_checksummed_parts(large):
    import boto3

    open_bucket(f"s3://{BUCKET}").upload(large, "parts")
    head = boto3.Session().client("s3").head_object(Bucket=BUCKET, Key="parts", ChecksumMode="ENABLED")
    assert head["ETag"].endswith('-2"')
    assert head["ChecksumSHA256"]


def test_a_damaged_download_is_refused_and_a_strangers_file_is_replaced(small):
    import boto3

    client, bucket = boto3.Session().client("s3"), open_bucket(f"s3://{BUCKET}")
    client.put_object(Bucket=BUCKET, Key="damaged", Body=b"two", Metadata={"sha256": "0" * 64})
    with pytest.raises(EnvkilnError, match="does not match the checksum"):
        bucket.download("damaged", small)
    assert small.read_bytes() == b"one"
    client.put_object(Bucket=BUCKET, Key="bare", Body=b"one")
    assert bucket.exists("bare")
    assert bucket.upload(small, "bare").sent


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_missing_bucket_is_named(scheme):
    with pytest.raises(EnvkilnError, match=f"{scheme}://no-such-bucket/x/: "):
        open_bucket(f"{scheme}://no-such-bucket/x").require_usable()


def test_missing_credentials_are_named(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "nobody")
    with pytest.raises(EnvkilnError, match=r"profile \(nobody\) could not be found"):
        open_bucket(f"s3://{BUCKET}").require_usable()


@pytest.mark.parametrize("address", ["", "s3://", "s3:/one", "s3:one", "gcs://one", "s3://key:secret@one/x"])
def test_what_is_not_a_bucket_is_not_taken_for_a_folder(address):
    with pytest.raises(InputError, match="is not a bucket") as caught:
        open_bucket(address)
    assert "secret" not in str(caught.value)


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "envkiln.store.buckets.s3", raising=False)
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(EnvkilnError, match=r"pip install 'envkiln\[s3\]'"):
        open_bucket(f"s3://{BUCKET}")
