"""Passes boto3's credentials to Packer, whose own SDK can't read every kind of profile.

The credentials are served on loopback, the way ECS serves them to a task. Keys in environment variables would not be
enough: a role's keys expire after an hour, and Packer could then neither finish nor remove its instance.
"""

import json
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, ClientError

LOAN = timedelta(minutes=10)
"""The lifetime that Packer is told.

botocore's credentials last at least this long, and Packer renews 5 minutes early.
"""

_OTHER_SOURCES = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    **dict.fromkeys(("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"), ""),
    **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY"), ""),
    **dict.fromkeys(("AWS_SESSION_TOKEN", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"), ""),
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "",
    # If our server fails, Packer must not fall back to the host's own role.
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def lending(credentials: Credentials) -> Iterator[dict[str, str]]:
    """Serve the credentials on loopback, and yield the variables that make an AWS SDK use them and no others."""
    password = secrets.token_hex(32)

    class LoanHandler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Other users of this host can reach the port, so require the password.
            is_ours = secrets.compare_digest(self.headers.get("Authorization", "").encode(), password.encode())
            status, answer = _loan(credentials) if is_ours else (403, {"code": "AccessDenied"})
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), LoanHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield _OTHER_SOURCES | {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"http://127.0.0.1:{server.server_port}/",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN": password,
            }
        finally:
            server.shutdown()


def _loan(credentials: Credentials) -> tuple[int, dict[str, str | None]]:
    try:
        keys = credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError, RuntimeError) as error:
        return 401, {"code": type(error).__name__, "message": "envkiln can't renew the credentials; sign in again"}
    return 200, {
        "AccessKeyId": keys.access_key,
        "SecretAccessKey": keys.secret_key,
        "Token": keys.token,
        "Expiration": f"{datetime.now(UTC) + LOAN:%Y-%m-%dT%H:%M:%SZ}",
    }
