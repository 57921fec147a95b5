"""Fill a folder of tests/released/ that has only the projects' own files. Run it at the commit that is released.

PYTHONPATH=scripts python -m record_release tests/released/N [PROJECT…]
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from benchmark.daemons import free_address, is_listening, serving
from envkiln import Project
from envkiln.base import shipped
from envkiln.build.status import inputs_hash
from envkiln.cli import main as command_line
from envkiln.spec.local_inputs import read_local_inputs
from envkiln.store.cache import Cache
from envkiln.tools import tool
from record_release import made_up
from record_release.edition import listing_of
from record_release.questions import QUESTIONS

CHECKOUT = Path(__file__).parents[2]
NOT_BUILT = "sha256:" + "0" * 64


@dataclass
class Copy:
    """A project in a scratch folder."""

    path: Path
    env: dict[str, str] = field(default_factory=dict)

    def envkiln(self, *words: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "envkiln", *map(str, words)]
        return subprocess.run(
            command, cwd=self.path, env=os.environ | self.env, stdout=subprocess.PIPE, text=True, check=check
        )


def record_made_up(folder: Path, copy: Copy) -> None:
    scratch = copy.path.parent
    made_up.write_base(copy.path / "environments/base")
    made_up.write_advisories(copy.path / "environments/advisories")
    made_up.write_large_file(copy.path / "large.bin")
    made_up.write_mirror(scratch / "mirror")
    with _served(scratch / "mirror") as mirror, _registry(scratch) as registry:
        (scratch / "condarc").write_text(json.dumps({"mirrored_channels": {"conda-forge": [f"{mirror}/conda-forge"]}}))
        mirrors = {"CONDARC": str(scratch / "condarc"), "PIP_INDEX_URL": f"{mirror}/simple"}
        first = Copy(copy.path, mirrors | {"ENVKILN_CACHE": str(scratch / "cache")})
        first.envkiln("build")
        shutil.copytree(scratch / "cache/layers", copy.path / "cache/layers")
        shutil.copy(scratch / "cache/CACHEDIR.TAG", copy.path / "cache")
        # `vendor` would add the helper programs, which are not ours to commit.
        shutil.copytree(scratch / "cache/downloads", copy.path / "vendor/inputs")
        copy.env = _no_accounts(mirror) | {"ENVKILN_VENDOR": str(copy.path / "vendor")}
        copy.envkiln("build", "--frozen", "--shared-cache", "shared-cache")

        copy.envkiln("publish", "--to", f"{registry}/first", "--version", "1")
        copy.envkiln("export", "packages", "--format", "oci-archive")
        Copy(copy.path, copy.env | made_up.stand_in_packer(scratch / "bin")).envkiln("cloud", "build", "on-premises")
        manifest = (copy.path / "build/release.json").read_text()
        manifest = manifest.replace(registry, "registry.example.com").replace(str(copy.path), "/project")
        _write(copy.path / "releases/matrix.json", manifest)

        copy.envkiln("render")
        (copy.path / "build/cloud/disks").rename(scratch / "disks")
        shutil.rmtree(copy.path / "build")
        shutil.copytree(scratch / "disks", copy.path / "build/cloud/disks")

        for made in ("environments", "vendor", "releases"):
            shutil.copytree(copy.path / made, folder / made, dirs_exist_ok=True)
        _pack(folder, copy, "cache", "shared-cache", "dockerfiles", "build", "large.bin")
        with _registry(scratch) as empty:
            _record_answers(folder, copy, {"{registry}": empty})


def record_fresh(folder: Path, copy: Copy) -> None:
    copy.envkiln("build")
    _record_answers(folder, copy, {})


def record_real(folder: Path, copy: Copy) -> None:
    _record_recipes(folder, copy, _built(copy))


def record_features(folder: Path, copy: Copy) -> None:
    made_up.write_forks(forks := copy.path.parent / "forks")
    copy.env = {"FORKS": forks.as_uri()}
    copy.envkiln("lock")
    _record_recipes(folder, copy, {})


def record_shipped(folder: Path, copy: Copy) -> None:
    ignored = shutil.ignore_patterns("*.schema.json")
    shutil.copytree(CHECKOUT / "environments", copy.path / "environments", ignore=ignored)
    _record_recipes(folder, copy, _built(copy, "--frozen"), "environments")


def record_interface(path: Path) -> None:
    def flags_of(command: click.Command, name: str) -> Iterator[tuple[str, list[str]]]:
        options = [option for option in command.params if isinstance(option, click.Option)]
        choices = [choice for option in options for choice in getattr(option.type, "choices", ())]
        yield name, sorted({"-h", "--help", *choices, *(flag for option in options for flag in option.opts)})
        if isinstance(command, click.Group):
            for word in command.list_commands(context := click.Context(command)):
                yield from flags_of(command.get_command(context, word) or command, f"{name} {word}")

    def keys_of(*flags: str) -> list[str]:
        schema = json.loads(Copy(CHECKOUT).envkiln("schema", *flags).stdout)
        return sorted({key for model in [schema, *schema["$defs"].values()] for key in model.get("properties", ())})

    targets = re.findall(r"^([a-z-]+):.*## ", (CHECKOUT / "Makefile").read_text(), re.MULTILINE)
    commands = dict(flags_of(command_line, "envkiln"))
    keys = {"matrix_keys": keys_of(), "feature_keys": keys_of("--feature")}
    _write_json(path, {"commands": commands, "make_targets": targets} | keys)


def _built(copy: Copy, *flags: str) -> dict[tuple[str, str], Any]:
    images = json.loads(copy.envkiln("build", "--json", *flags).stdout)
    return {(image["cell"], image["platform"]): image for image in images}


def _record_recipes(folder: Path, copy: Copy, built: Mapping[tuple[str, str], Any], *more: str) -> None:
    """For each matrix with locks, write a release manifest that has just what `list --changed-since` compares."""
    environments = copy.path / "environments"
    for matrix in [environments / "matrix.yaml", *sorted(environments.glob("examples/*.yaml"))]:
        project, images = Project(matrix), []
        for cell in project.cells():
            if project.lock_state(cell) == "current":
                image = built.get((cell.name, cell.platform.name), {"digest": NOT_BUILT, "layers": []})
                layers = [{"digest": layer["digest"], "size": layer["size"]} for layer in image["layers"]]
                known = {"cell": cell.name, "platform": cell.platform.name, "digest": image["digest"]}
                lock = project.locks.current(cell)
                inputs = inputs_hash(cell, lock, read_local_inputs(cell, lock))
                images.append(known | {"inputs": inputs, "layers": layers})
        if images:
            manifest = folder / "releases" / matrix.relative_to(environments).with_suffix(".json")
            _write_json(manifest, {"format": 1, "images": images})
    # `render` refuses a slim cell.
    copy.envkiln("render", *{cell.name for cell in Project(environments / "matrix.yaml").cells() if not cell.spec.slim})
    _pack(folder, copy, "dockerfiles", *(more or ["environments/locks"]))


def _record_answers(folder: Path, copy: Copy, placeholders: Mapping[str, str]) -> None:
    answers = []
    placeholders = {**placeholders, "{project}": str(copy.path)}
    for question in QUESTIONS[folder.name]:
        words = question.words
        words.insert(words.index("--") if "--" in words else len(words), "--json")
        typed = [word.replace("{registry}", placeholders.get("{registry}", "")) for word in words]
        printed = (done := copy.envkiln(*typed, check=False)).stdout
        for placeholder, value in placeholders.items():
            printed = printed.replace(value, placeholder)
        answers.append({"words": words, "status": done.returncode, "prints": question.pattern(json.loads(printed))})
    _write_json(folder / "answers.json", answers)


def _no_accounts(address: str) -> dict[str, str]:
    """Return variables that give cloud libraries dummy keys, and no address but this one."""
    files = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG")
    return {
        **dict.fromkeys(files, os.devnull),
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy"),
        **dict.fromkeys(("AWS_ENDPOINT_URL", "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE"), address),
        **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), address.removeprefix("http://")),
        **dict.fromkeys(("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"), "true"),
        "CHECKPOINT_DISABLE": "1",
    }


@contextmanager
def _served(folder: Path) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def _registry(scratch: Path) -> Iterator[str]:
    command: list[str | Path] = [tool("crane", Cache()), "registry", "serve", "--address", address := free_address()]
    with serving(command, scratch / "registry.log", lambda: is_listening(address)):
        yield address


def _pack(folder: Path, copy: Copy, *names: str) -> None:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)

    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(folder / "packed.tar.xz", "w:xz") as archive:
        for name in names:
            archive.add(copy.path / name, name, filter=anonymous)


def _write_json(path: Path, data: object) -> None:
    _write(path, json.dumps(data, indent=1, ensure_ascii=False) + "\n")


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


RECORDERS = {
    "made-up": record_made_up,
    "fresh": record_fresh,
    "real": record_real,
    "heavy": record_real,
    "features": record_features,
    "shipped": record_shipped,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release", type=Path)
    parser.add_argument("projects", nargs="*", metavar="PROJECT", help=f"of {', '.join(RECORDERS)}; all by default")
    arguments = parser.parse_args()
    for name in arguments.projects or RECORDERS:
        folder = arguments.release / name
        if (folder / "packed.tar.xz").exists() or (folder / "answers.json").exists():
            sys.exit(f"{folder} is recorded, and must never change")
        with TemporaryDirectory() as scratch:
            copy = Copy(Path(scratch) / "project")
            if folder.exists():
                shutil.copytree(folder, copy.path)
            RECORDERS[name](folder, copy)
    if not (hashes := arguments.release / "edition.sha256").exists():
        hashes.write_text(listing_of(shipped.EDITIONS / arguments.release.name))
    if not (interface := arguments.release / "interface.json").exists():
        record_interface(interface)


if __name__ == "__main__":
    main()
