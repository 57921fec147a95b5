"""Stand-ins for Docker Hub's Debian, Python and Miniconda images, made from the mirrors and then cached."""

import hashlib
import os
import shutil
import ssl
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from envkiln.store.fetch.mirrors import channel_url, debian_mirror, index_urls

DEBIAN = "debian:13-slim"
_TARGETS = {DEBIAN: "debian", "python:3.12-slim": "python", "continuumio/miniconda3:latest": "conda"}
# Debian 13 is what `python:3.12-slim` is built on. The bases trust what this host does, as ones behind a proxy must.
_DOCKERFILE = """\
FROM scratch AS debian
ADD root.tar /
COPY host.crt /usr/local/share/ca-certificates/
RUN update-ca-certificates
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
CMD ["bash"]

FROM debian AS with-mirrors
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt PIP_INDEX_URL={index} UV_DEFAULT_INDEX={index}
ENV PIP_CERT=$SSL_CERT_FILE REQUESTS_CA_BUNDLE=$SSL_CERT_FILE CONDA_SSL_VERIFY=$SSL_CERT_FILE

FROM with-mirrors AS installed
COPY micromamba /bin/
RUN micromamba create --yes --quiet --no-pyc --always-copy --channel {channel} --prefix /opt/conda python=3.12 conda pip
RUN rm -r /usr/local && micromamba create --yes --quiet --no-pyc --always-copy --channel {channel} \\
    --prefix /usr/local python=3.12 pip
# The real image has only pip.
RUN pip uninstall --yes setuptools wheel packaging && rm -r /usr/local/conda-meta

FROM with-mirrors AS python
COPY --from=installed /usr/local /usr/local
# Otherwise Debian's programs would load the libraries that came with this Python.
RUN rm /etc/ld.so.conf.d/libc.conf
ENV LANG=C.UTF-8
CMD ["python3"]

FROM with-mirrors AS conda
COPY --from=installed /opt/conda /opt/conda
RUN printf 'channels: [conda-forge]\\ncustom_channels:\\n  conda-forge: {channel_server}\\n' >/opt/conda/.condarc
ENV LANG=C.UTF-8 PATH=/opt/conda/bin:$PATH
"""


def buildkit(docker, context, *flags):
    command = ["docker-buildx", "build", "--network=host", "--load", *flags, context]
    done = subprocess.run(command, env=os.environ | docker.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]


def load_stand_ins(docker, cache):
    """BuildKit takes an image that its daemon has without asking a registry."""
    channel = channel_url("conda-forge").rstrip("/")
    recipe = _DOCKERFILE.format(index=index_urls(())[-1], channel=channel, channel_server=channel.rpartition("/")[0])
    debian, security = debian_mirror("debian"), debian_mirror("debian-security")
    suites = [f"{debian} trixie", f"{debian} trixie-updates", f"{security} trixie-security"]
    trusted = Path(ssl.get_default_verify_paths().cafile).read_text()
    (folder := cache / "stand-in-bases").mkdir(parents=True, exist_ok=True)
    root = folder / f"root-{_key(suites)}.tar"
    images = folder / f"images-{_key([*suites, recipe, trusted, *_TARGETS])}.tar"
    if images.exists():
        docker("load", "--input", images)
        return
    with TemporaryDirectory(dir=folder) as name:
        context = Path(name)
        if not root.exists():
            packages = ["--variant=apt", "--include=ca-certificates,netbase,passwd,tzdata"]
            sources = [f"deb {suite} main" for suite in suites]
            subprocess.run(["mmdebstrap", *packages, "trixie", context / "new.tar", *sources], check=True)
            (context / "new.tar").rename(root)
        (context / "root.tar").hardlink_to(root)
        (context / "Dockerfile").write_text(recipe)
        (context / "host.crt").write_text(trusted)
        shutil.copy(shutil.which("micromamba"), context / "micromamba")
        for tag, target in _TARGETS.items():
            buildkit(docker, context, f"--target={target}", f"--tag={tag}")
        docker("save", "--output", context / "images.tar", *_TARGETS)
        (context / "images.tar").rename(images)


def _key(texts):
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]
