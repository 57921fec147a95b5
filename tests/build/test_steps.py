"""What a `run` step gets of the host, and who runs it."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.made_up import files_of

PROXY = "http://builder:s3cr3t-for-the-proxy@127.0.0.1:9"
NO_PROXY = {"no_proxy": "127.0.0.1,localhost"}


def everything_in(workspace):
    project = workspace.project
    return str(files_of(workspace)) + project.images.last(project.cells()[0]).config_bytes.decode()


def test_a_step_reaches_a_server_through_the_hosts_proxy(like_tiny):
    asked = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Proxy-Authorization"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"through the proxy")

    fetch = "import urllib.request as u; u.urlretrieve('http://files.invalid/data', '/data')"
    like_tiny.extend(f'run:\n  - network: true\n    script: python -c "{fetch}" {like_tiny.path}')
    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        like_tiny.envkiln("build", env={"HTTP_PROXY": f"http://me:password-1@{address}"})
        server.shutdown()
    assert asked == [("http://files.invalid/data", f"Basic {base64.b64encode(b'me:password-1').decode()}")]
    said = like_tiny.shell("tiny", "cat /data; env; cat /usr/share/envkiln/*")
    assert said.startswith("through the proxy") and address not in said and "password-1" not in said


def test_only_a_step_with_a_network_gets_the_proxy_and_no_key_has_it(with_shell):
    has = '[ -n "${https_proxy-}" -a -n "${HTTPS_PROXY-}" ] && echo yes || echo no'
    with_shell.extend(f"run:\n  - '({has}) >/without'\n  - {{script: '({has}) >/with', network: true}}")
    with_shell.envkiln("build", env={"https_proxy": PROXY, **NO_PROXY})
    assert with_shell.shell("fake", "cat /without /with").split() == ["no", "yes"]
    assert "s3cr3t" not in everything_in(with_shell)
    with_shell.extend("labels: {a: b}")
    (built,) = with_shell.json("build", env={"https_proxy": "http://127.0.0.1:19", **NO_PROXY})
    assert all(layer["reused"] for layer in built["layers"] if layer["holds"].startswith("run"))


@pytest.mark.parametrize("proxy", [PROXY, "http://127.0.0.1:9"])
def test_a_step_that_writes_the_proxy_down_fails(with_shell, proxy):
    with_shell.extend("run: [{script: 'echo proxy=$https_proxy >/etc/tool.conf', network: true}]")
    said = with_shell.envkiln("build", status=1, env={"https_proxy": proxy, **NO_PROXY}).stderr
    assert "https_proxy into /etc/tool.conf" in said and "matrix.yaml:7" in said and "s3cr3t" not in said


def test_a_step_reads_a_secret_that_stays_out_of_the_image_and_the_log(with_shell):
    token = {"TOKEN": "tok-of-the-host-123"}
    with_shell.extend("run: [{script: 'echo ${#TOKEN} >/length', secrets: TOKEN}]")
    assert "export TOKEN" in with_shell.envkiln("build", status=2).stderr
    with_shell.envkiln("build", env=token)
    assert files_of(with_shell)["length"] == "19\n" and token["TOKEN"] not in everything_in(with_shell)
    with_shell.edit("${#TOKEN}", "$TOKEN")
    assert "wrote the secret TOKEN into /length" in with_shell.envkiln("build", status=1, env=token).stderr
    with_shell.edit(">/length", "; false")
    with_shell.envkiln("build", status=1, env=token)
    kept = (path.read_bytes() for path in with_shell.cache.rglob("*") if path.is_file() and not path.is_symlink())
    assert not any(token["TOKEN"].encode() in data for data in kept)


def test_a_step_with_a_user_runs_as_in_a_container(like_tiny):
    like_tiny.extend("""
        files: {/tmp/given: {text: given}}
        run:
          - echo lost >~/lost; echo lost >/tmp/lost
          - {script: 'useradd -m -u 1234 me; cp /tmp/given /tmp/kept; : >~/roots', user: root}
          - {script: 'cp /tmp/kept ~/own; id -un >who; ln -s who link; ! touch /etc/x', user: me, workdir: /srv/a/b}
    """)
    like_tiny.envkiln("build")
    script = "cat /home/me/own; stat -c ' %u' /home/me/own /srv /srv/a /srv/a/b/{who,link} /root/roots /tmp"
    script += "; cat /srv/a/b/who"
    assert like_tiny.shell("tiny", script).split() == ["given", "1234", "0", "1234", "1234", "1234", "0", "0", "me"]
    like_tiny.shell("tiny", "[ ! -e /tmp/lost -a ! -e /root/lost -a -k /tmp -a ! -e /etc/x ]")


def test_an_unknown_user_is_named_with_its_line(with_shell):
    with_shell.extend("run: [{script: ':', user: nobody-here}]")
    said = with_shell.envkiln("build", status=2).stderr
    assert "matrix.yaml:7" in said and "nobody-here" in said


def test_a_step_runs_again_when_it_is_given_another_secret(with_shell):
    with_shell.extend("run: [{script: 'echo ${TOKEN+given} >/seen'}]")
    with_shell.envkiln("build")
    with_shell.edit("/seen'", "/seen', secrets: TOKEN")
    with_shell.envkiln("build", env={"TOKEN": "tok-of-the-host-123"})
    assert files_of(with_shell)["seen"] == "given\n"


def test_an_odd_password_and_a_readme_with_the_proxys_port_raise_no_alarm(with_shell):
    with_shell.extend("run: [{script: 'echo Open http://127.0.0.1:9 now >/README', network: true}]")
    with_shell.envkiln("build", env={"https_proxy": "http://me:pa[ssword@127.0.0.1:9", **NO_PROXY})
    assert "README" in files_of(with_shell)
