"""What the tests of machine images share: servers on loopback that stand in for the clouds."""

import asyncio
import hashlib
import json
import os
import threading
from contextlib import contextmanager
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NO_ACCOUNTS = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLOUDSDK_CONFIG": os.devnull,
    "NO_GCE_CHECK": "true",
    "CHECKPOINT_DISABLE": "1",
}

PUBLIC_ADDRESS = "203.0.113.7"
"""What the stand-in for AWS's address service says of this host. It is from a range kept for examples."""


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def answering(answer):
    """Yields the address of a server. `answer` takes a request, with its `body`, and gives a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer(self)
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

        def log_message(self, *_):
            pass

    with serving(Handler) as server:
        yield f"http://127.0.0.1:{server.server_port}"


@contextmanager
def signed_in_by_sso(home, monkeypatch, *, lifetime=timedelta(hours=1)):
    """The profile `work`, as `aws configure sso` and `aws sso login` leave it. Yields the keys that were issued."""
    issued = []

    def issue(request):
        issued.append(f"SSO-KEY-{len(issued)}")
        keys = {"accessKeyId": issued[-1], "secretAccessKey": "role-secret", "sessionToken": "role-token"}
        return 200, {"roleCredentials": keys | {"expiration": int((datetime.now() + lifetime).timestamp() * 1000)}}

    (tokens := home / ".aws/sso/cache").mkdir(parents=True)
    token = {"accessToken": "dummy", "expiresAt": "2999-01-01T00:00:00Z"}
    (tokens / f"{hashlib.sha1(b'company').hexdigest()}.json").write_text(json.dumps(token))
    with answering(issue) as address:
        (home / ".aws/config").write_text(
            "[profile work]\nsso_session = company\nsso_account_id = 123456789012\nsso_role_name = builder\n"
            f"[sso-session company]\nsso_region = us-east-1\nsso_start_url = {address}\n"
        )
        monkeypatch.setenv("HOME", str(home))
        monkeypatch.setenv("AWS_CONFIG_FILE", str(home / ".aws/config"))
        monkeypatch.setenv("AWS_ENDPOINT_URL_SSO", address)
        yield issued


def add_ami(region, name, **fields):
    """In moto's own state, since its API can set neither owner, date, state nor architecture."""
    from moto.ec2.models import ec2_backends
    from moto.ec2.models.amis import Ami
    from moto.ec2.utils import random_ami_id

    backend, usual = ec2_backends["123456789012"][region], {"architecture": "x86_64", "root_device_type": "ebs"}
    ami = Ami(backend, random_ami_id(), name=name, **usual | fields)
    backend.amis[ami.id] = ami
    return ami.id


def add_ubuntu(region, day=1, owner="099720109477"):
    name = f"ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-202601{day:02}"
    return add_ami(region, name, owner_id=owner, creation_date=datetime(2026, 1, day))


class StandInInstance:
    """An SSH server in place of the instance that moto doesn't start. It keeps uploads, and runs nothing."""

    def __init__(self, root):
        self.root = root
        self.steps = []
        self.failing = None
        self.printing = {}
        self.hanging = None
        self.is_hanging = threading.Event()
        for folder in ("tmp", "var/tmp"):
            (root / folder).mkdir(parents=True)

    async def _run(self, process):
        script = self.root / process.command.split()[-1].lstrip("/")
        step = None
        if process.command.startswith("chmod +x"):
            self.steps.append(step := script.read_text().rpartition("/")[2].partition(".sh")[0])
            if step == self.failing:
                # SSH carries the two streams apart, so the error of a step that fails at once can come first.
                process.stderr.write("envkiln: this, sadly, failed\n")
                await asyncio.sleep(0.3)
            process.stdout.write(f"step: {step}\n{self.printing.get(step, '')}")
        if step and step == self.hanging:
            self.is_hanging.set()
            await process.wait_closed()
        elif step and step == self.failing:
            process.exit(1)
        else:
            process.exit(0)

    @contextmanager
    def listening(self):
        import asyncssh

        class Open(asyncssh.SSHServer):
            def begin_auth(self, username):
                return False

        async def listen():
            return await asyncssh.listen(
                "127.0.0.1",
                0,
                server_factory=Open,
                server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
                process_factory=self._run,
                sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(self.root)),
                allow_scp=True,
            )

        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(listen())
        self.port = server.get_port()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()
