"""S3 and GCS on loopback: moto and the GCS emulator. Each yields the variables that point a client at it."""

import os
from contextlib import contextmanager

from benchmark.daemons import free_address

BUCKET = "envkiln-test"


@contextmanager
def s3_server():
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        boto3.Session("dummy", "dummy").client("s3", "us-east-1", endpoint_url=endpoint).create_bucket(Bucket=BUCKET)
        yield {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
    finally:
        server.stop()


@contextmanager
def gcs_server():
    from gcp_storage_emulator.server import create_server

    host, port = free_address().split(":")
    server = create_server(host, int(port), in_memory=True, default_bucket=BUCKET)
    server.start()
    try:
        yield {"STORAGE_EMULATOR_HOST": f"http://{host}:{port}", "NO_GCE_CHECK": "true"}
    finally:
        server.stop()
