"""`certificates`: what is read, what the layer holds, and which real programs then trust a private authority."""

import re
import ssl
import subprocess
import textwrap
from datetime import UTC, datetime
from pathlib import Path

import certifi
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7, pkcs12

from envkiln.base.archives.trees import resolved
from envkiln.base.progress import Reporter
from envkiln.base.x509 import certificates_in
from envkiln.image.layout import Layout
from envkiln.image.unpacked import image_root
from envkiln.spec.certificates import read_certificates
from support.made_up import CELL, in_edition, put_shell_base
from support.packages import commit, git, serving, symlink

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
SITE = "/opt/conda/lib/python3.12/site-packages"
OURS, THEIRS, DEBIANS, CONDAS = (trustme.CA() for _ in range(4))
KEY = serialization.load_pem_private_key(OURS.private_key_pem.bytes(), None)


def pem(authority):
    return authority.cert_pem.bytes().decode()


def der(authority):
    return ssl.PEM_cert_to_DER_cert(pem(authority))


def self_signed(name, until=datetime(2100, 1, 1, tzinfo=UTC)):
    key = ec.generate_private_key(ec.SECP256R1())
    start = datetime(2001, 1, 1, tzinfo=UTC)
    return x509.CertificateBuilder(name, name, key.public_key(), 1, start, until).sign(key, hashes.SHA256())


def image_of(workspace, cell=CELL):
    return workspace.project.images.current(workspace.project.cell(cell))


def trusted_by(workspace, cell=CELL):
    """Return a function that tells which authorities OpenSSL finds in a file of the image."""
    tree = image_root(image_of(workspace, cell), workspace.project.cache, Reporter()).tree

    def read(path):
        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).load_verify_locations(
            cadata=tree[resolved(path, tree)].read().decode()
        )
        return set(context.get_ca_certs(binary_form=True))

    return read


@pytest.fixture
def with_bundles(made_up, repository):
    repository.conda("ca-certificates", files={"ssl/cacert.pem": pem(CONDAS)})
    repository.wheel("certifi", files={"certifi/cacert.pem": pem(CONDAS)})
    made_up.write("ours.pem", pem(OURS))
    made_up.write("theirs.pem", pem(THEIRS))
    return made_up


def test_a_file_gives_the_same_certificates_however_it_was_saved(made_up):
    both = [x509.load_der_x509_certificate(der(one)) for one in (OURS, THEIRS)]
    text = pem(OURS) + pem(THEIRS)
    forms = [
        f"Bag Attributes: é\n{pem(OURS)}\nsubject=x\n{pem(THEIRS)}".rstrip().encode("latin-1"),
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
        textwrap.indent(text, "    ").encode(),
        *(pkcs7.serialize_certificates(both, encoding) for encoding in (Encoding.PEM, Encoding.DER)),
    ]
    made_up.write("ca", der(OURS))
    made_up.extend("certificates: ca")
    names = made_up.project.cell(CELL).spec.certificates
    assert [one.der for one in read_certificates(names)[0].certificates] == [der(OURS)]
    for form in forms:
        made_up.write("ca", form)
        assert {one.der for one in read_certificates(names)[0].certificates} == {der(OURS), der(THEIRS)}


@pytest.mark.needs("openssl")
def test_a_name_is_hashed_as_openssl_hashes_it():
    name = x509.Name.from_rfc4514_string(r"CN=\ Ünï  CÖrp ROOT\ +OU=Zeta+OU=a,DC=Example,C=DE")
    data = self_signed(name).public_bytes(Encoding.DER)
    said = subprocess.check_output(["openssl", "x509", "-inform=der", "-noout", "-subject_hash"], input=data)
    assert certificates_in(data)[0].subject_hash == said.decode().strip()


WRONG_FILES = {
    "a key": (OURS.private_key_pem.bytes(), "ca:1 is a private key"),
    "a key beside it": (
        pem(OURS).encode() + OURS.private_key_pem.bytes(),
        f"ca:{len(pem(OURS).splitlines()) + 1} is a private key",
    ),
    "a key as DER": (
        KEY.private_bytes(Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        "contains a private key",
    ),
    "PKCS #12": (
        pkcs12.serialize_key_and_certificates(b"a", KEY, None, None, serialization.BestAvailableEncryption(b"word")),
        "contains a private key",
    ),
    "empty": (b"", "contains no certificate"),
    "a proxy's page": (b"<html>Access denied</html>", "contains no certificate"),
    "a field that OpenSSL can't read": (
        ssl.DER_cert_to_PEM_cert(der(OURS).replace(b"\x02\x01\x02", b"\x04\x01\x02", 1)).encode(),
        "ca:1 is a damaged certificate",
    ),
    "a dash that was lost": (
        (pem(OURS)[1:] + pem(THEIRS)).encode(),
        f"ca:{len(pem(OURS).splitlines())} is a damaged certificate",
    ),
    "cut short": (f"\n{pem(OURS)[:200]}\n{pem(THEIRS)}".encode(), "ca:2 is a damaged certificate"),
}


@pytest.mark.parametrize(("data", "cause"), WRONG_FILES.values(), ids=WRONG_FILES)
def test_a_wrong_file_is_named_with_its_line_before_the_solve(made_up, repository, data, cause):
    made_up.write("ca", data)
    made_up.extend("certificates: [ca]")
    said = made_up.envkiln("build", status=2).stderr
    assert "matrix.yaml:7:" in said and cause in said
    assert not repository.requests
    assert not any(line in said for line in OURS.private_key_pem.bytes().decode().splitlines()[1:-1])


def test_a_key_that_is_pasted_into_the_matrix_is_not_shown(made_up):
    made_up.extend("certificates: |\n" + textwrap.indent(key := OURS.private_key_pem.bytes().decode(), "  "))
    said = made_up.envkiln("lock", status=2).stderr
    assert "matrix.yaml:7:" in said and key.splitlines()[1] not in said


def test_every_bundle_gains_the_authority_and_loses_no_public_root(with_bundles, bwrap):
    own = {BUNDLE[1:]: pem(DEBIANS).rstrip(), "corp.pem": pem(THEIRS), "venv/certifi/cacert.pem": pem(THEIRS)}
    put_shell_base(with_bundles, bwrap, **own)
    with_bundles.extend("conda: [ca-certificates]\npip: [certifi]\ncertificates: [ours.pem]")
    with_bundles.envkiln("build")
    trusted, env = trusted_by(with_bundles), image_of(with_bundles).env
    named = [env[name] for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")]
    for path in (*named, BUNDLE, "/opt/conda/ssl/cacert.pem", f"{SITE}/certifi/cacert.pem"):
        assert trusted(path) == {der(OURS), der(DEBIANS), der(CONDAS)}
    assert trusted("/venv/certifi/cacert.pem") == {der(OURS), der(THEIRS)}
    assert trusted(f"/etc/ssl/certs/{certificates_in(der(OURS))[0].subject_hash}.0") == {der(OURS)}

    def warned_of():
        findings = with_bundles.project.audit([CELL])[0][2].findings
        return [one.path for one in findings if one.id in ("untrusted-authority", "no-certificates")]

    assert warned_of() == []
    with_bundles.extend("env: {CURL_CA_BUNDLE: /corp.pem}")
    with_bundles.envkiln("build")
    assert warned_of() == ["ENV CURL_CA_BUNDLE"]


def test_a_base_of_another_family_keeps_its_own_layout_and_variables(with_bundles, bwrap):
    real = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
    links = {"etc/ssl/certs": symlink("../pki/tls/certs"), "etc/pki/tls/certs/ca-bundle.crt": symlink(real)}
    files = {real[1:]: pem(DEBIANS), "etc/pki/ca-trust/source/anchors/README": "", "corp.pem": pem(THEIRS)}
    put_shell_base(with_bundles, bwrap, **links, **files)
    base = (layout := Layout(with_bundles.path / "base")).get("base", "linux/amd64")
    layout.put("base", type(base)({**base.config, "config": {"Env": ["REQUESTS_CA_BUNDLE=/corp.pem"]}}, base.layers))
    with_bundles.extend("certificates: [ours.pem]\nrun: ['cat /etc/pki/ca-trust/source/anchors/*.crt >/anchors']")
    with_bundles.envkiln("build")
    trusted, env = trusted_by(with_bundles), image_of(with_bundles).env
    assert trusted(env["SSL_CERT_FILE"]) == trusted(real) == {der(OURS), der(DEBIANS)}
    assert trusted(env["REQUESTS_CA_BUNDLE"]) == {der(OURS), der(THEIRS)}
    assert trusted("/anchors") == {der(OURS)}


def test_children_keep_the_authority_for_new_packages_and_may_add_their_own(with_bundles, registry):
    with_bundles.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
    with_bundles.extend("conda: [ca-certificates]\ncertificates: [ours.pem]")
    with_bundles.envkiln("build", "--push", registry.address)
    with with_bundles.matrix.open("a") as matrix:
        for name, parent in (("near", "fake"), ("far", f"'{registry.address}/{CELL}'")):
            matrix.write(f"  {name}: {{extends: {parent}, pip: [certifi]}}\n")
            matrix.write(f"  {name}-own: {{extends: {parent}, certificates: [theirs.pem]}}\n")
    with_bundles.envkiln("build")
    for name in ("near", "far"):
        assert trusted_by(with_bundles, f"{name}:py3.12-cpu")(f"{SITE}/certifi/cacert.pem") == {der(OURS), der(CONDAS)}
        both = trusted_by(with_bundles, f"{name}-own:py3.12-cpu")
        assert both(BUNDLE) == both("/opt/conda/ssl/cacert.pem") == {der(OURS), der(THEIRS), der(CONDAS)}


@pytest.mark.parametrize("line", [f"files: {{{BUNDLE}: theirs.pem}}", f"run: [cp /theirs.pem {BUNDLE}]"])
def test_a_child_adds_to_a_bundle_that_its_parent_made_by_hand(with_bundles, bwrap, line):
    put_shell_base(with_bundles, bwrap, **{BUNDLE[1:]: pem(DEBIANS), "theirs.pem": pem(THEIRS)})
    with_bundles.extend(line)
    with with_bundles.matrix.open("a") as matrix:
        matrix.write("  child: {extends: fake, certificates: [ours.pem]}\n")
    with_bundles.envkiln("build")
    assert trusted_by(with_bundles, "child:py3.12-cpu")(BUNDLE) == {der(OURS), der(THEIRS)}


def test_only_another_certificate_changes_the_image_and_the_hosts_never_do(with_bundles):
    with_bundles.extend("certificates: [ours.pem]")
    digest = with_bundles.json("build")[0]["digest"]
    with_bundles.write("ours.pem", f"# Ours\n{pem(OURS)}{pem(OURS)}")
    hosts = dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), str(with_bundles.write("host.pem", pem(THEIRS))))
    with_bundles.envkiln("build", "--verify", digest, env=hosts)
    with_bundles.write("ours.pem", pem(THEIRS))
    assert "ours.pem changed" in with_bundles.envkiln("export", "--format=oci-archive", status=2).stderr
    with_bundles.envkiln("build")
    assert trusted_by(with_bundles)(BUNDLE) == {der(THEIRS)}


def test_an_expired_authority_and_a_servers_own_certificate_are_pointed_out(made_up):
    old = self_signed(x509.Name.from_rfc4514_string("CN=Old Root"), datetime(2019, 5, 6, tzinfo=UTC))
    made_up.write("old.der", old.public_bytes(Encoding.DER))
    made_up.write("server.pem", OURS.issue_cert("localhost").cert_chain_pems[0].bytes())
    made_up.extend("certificates: [old.der, server.pem]")
    said = made_up.envkiln("build").stderr
    assert "'Old Root' expired on 2019-05-06" in said and "server.pem has a server's own" in said


def test_what_cannot_have_certificates_refuses_them(with_bundles):
    in_edition(with_bundles, 2)
    with_bundles.extend("certificates: [ours.pem]")
    assert "lock --upgrade" in with_bundles.envkiln("build", status=2).stderr
    with_bundles.envkiln("lock", "--upgrade")
    with_bundles.envkiln("build")
    assert "matrix.yaml:7:" in with_bundles.envkiln("render", status=2).stderr


def test_the_audit_sees_that_update_ca_certificates_leaves_python_out(with_bundles):
    with_bundles.extend("pip: [certifi]\nfiles: {/usr/local/share/ca-certificates/corp.crt: ours.pem}")
    with_bundles.envkiln("build")
    [finding] = (one for one in with_bundles.project.audit([CELL])[0][2].findings if one.id == "untrusted-authority")
    assert "certificates: [FILE]" in finding.fix


PYTHON_CLIENTS = {
    "Python": "python -c \"import urllib.request as u; u.urlopen('$URL')\"",
    "certifi": 'python -c "import certifi, ssl, urllib.request as u; '
    "u.urlopen('$URL', context=ssl.create_default_context(cafile=certifi.where()))\"",
    "requests": "python -c \"import requests; requests.get('$URL')\"",
    "httpx": "python -c \"import httpx; httpx.get('$URL')\"",
    "conda's OpenSSL": "/opt/conda/bin/openssl s_client -verify_return_error -connect ${URL#*//}",
}
CLIENTS = PYTHON_CLIENTS | {
    "Debian's OpenSSL": "/usr/bin/openssl s_client -verify_return_error -connect ${URL#*//}",
    "OpenSSL by its folder": "/usr/bin/openssl s_client -verify_return_error -no-CAfile -connect ${URL#*//}",
    "pip": "pip download --retries 0 --no-cache-dir --dest $(mktemp -d) --index-url $URL/simple lib",
    "pip's certifi": "pip download --retries 0 --no-cache-dir --dest $(mktemp -d) --index-url $URL/simple lib "
    "--use-deprecated=legacy-certs",
    "uv": "UV_HTTP_RETRIES=0 uv pip install --no-cache --target $(mktemp -d) --index-url $URL/simple lib",
    "conda": "CONDA_REMOTE_MAX_RETRIES=1 conda search --override-channels --channel $URL/channel tool",
    "Debian's curl": "/usr/bin/curl --fail --silent --show-error $URL",
    "conda's curl": "/opt/conda/bin/curl --fail --silent --show-error $URL",
    "wget": "wget --output-document=/dev/null $URL",
    "apt": "/usr/lib/apt/apt-helper -o Acquire::Retries=0 -o APT::Sandbox::User=root "
    "download-file $URL/channel/noarch/repodata.json $(mktemp -d)/file",
    "Debian's git": "/usr/bin/git ls-remote $URL/code/.git",
    "conda's git": "/opt/conda/bin/git ls-remote $URL/code/.git",
    "Node": "node -e \"require('https').get('$URL', answer => answer.resume())\"",
}
REAL = """\
defaults: {python: 3.12, bytecode: false}
environments:
  plain: &all
    apt: [curl, git, nodejs, wget]
    conda: [curl, git]
    pip: [httpx, requests, uv]
  trusting: {<<: *all, certificates: [ours.pem]}
  slim: {slim: true, pip: [httpx, requests], certificates: [ours.pem]}
"""
# What people do in an image that is built from ours. The step reaches the server, too.
LATER = """\
  later:
    extends: trusting
    run:
      - network: true
        script: |
          update-ca-certificates --fresh
          pip install --no-cache-dir --upgrade --index-url {url}/simple certifi
          test ! -L {site}/certifi/cacert.pem
"""


def failures(workspace, environment, url, clients, *flags, before=""):
    """Return the output of each client that fails."""
    lines = (f'echo "== {name}"; ({line}) </dev/null 2>&1 && echo; echo "status $?"' for name, line in clients.items())
    script = "\n".join([f"set +e; URL={url}; {before}", *lines])
    said = workspace.shell(f"{environment}:py3.12-cpu", script, "--network", *flags)
    results = re.findall(r"^== (.*?)\n(.*?)status (\d+)$", said, re.DOTALL | re.MULTILINE)
    assert [name for name, _, _ in results] == list(clients)
    return {name: output for name, output, status in results if status != "0"}


@pytest.mark.slow
def test_real_programs_trust_a_private_authority_only_with_the_key(workspace, repository):
    repository.wheel("lib")
    repository.conda("tool")
    real = (path for path in Path(certifi.__file__).parent.iterdir() if path.suffix in (".py", ".pem"))
    texts = {f"certifi/{path.name}": path.read_bytes().decode("ascii", "ignore") for path in real}
    repository.wheel("certifi", "9999.1", texts)
    commit(repository.folder / "code", {"a": "1"})
    git(repository.folder / "code", "update-server-info")
    workspace.write("ours.pem", pem(OURS))
    with serving(repository.folder, certificate=OURS.issue_cert("127.0.0.1", "localhost")) as address:
        url = f"https://{address}"
        workspace.write("matrix.yaml", REAL + LATER.format(url=url, site=SITE))
        workspace.envkiln("build")

        refused = failures(workspace, "plain", url, CLIENTS)
        assert refused.keys() == CLIENTS.keys()
        assert not {name: said for name, said in refused.items() if not re.search("(?i)certificate|ssl", said)}

        assert failures(workspace, "trusting", url, CLIENTS) == {}
        assert failures(workspace, "trusting", url, CLIENTS, "--user=12345") == {}
        assert failures(workspace, "later", url, CLIENTS) == {}
        assert failures(workspace, "slim", url, PYTHON_CLIENTS, "--user=12345") == {}
        # ssh and sudo start programs without the image's variables.
        unset = "unset $(env | grep ca-certificates.crt | cut -d= -f1)"
        assert failures(workspace, "trusting", url, CLIENTS, before=unset).keys() <= {"Node", "uv"}

    had, has = trusted_by(workspace, "plain:py3.12-cpu"), trusted_by(workspace, "later:py3.12-cpu")
    assert has(BUNDLE) == had(BUNDLE) | had("/opt/conda/ssl/cacert.pem") | {der(OURS)}
    for name in ("trusting", "slim"):
        findings = workspace.project.audit([f"{name}:py3.12-cpu"])[0][2].findings
        assert not [one for one in findings if one.severity == "error" or re.search("cert|author|link", one.id)]
