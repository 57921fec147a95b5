"""Injects seeded faults into commands, on a small disk of its own, and prints what became of each as JSON.

Usage: python -m support.campaign DISK FOLDER CRANE FIRST_SEED COUNT
"""

import json
import random
import shutil
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from envkiln.base.hashing import file_sha256
from envkiln.build import vendor
from envkiln.image.layout import Layout
from support.made_up import CELL, made_up_project
from support.packages import answer, repository_in
from support.registries import front_of, memory_registry

COMMANDS = ("lock", "build", "export", "vendor", "publish")
FAULTS = ("kill", "full disk", "flipped byte", "deleted cache files", "bad server", "commands at once")
CASES = [(command, fault) for command in COMMANDS for fault in FAULTS if (command, fault) != ("export", "bad server")]
_RESULTS = {"export": "out", "vendor": "vendor"}


def without_helper_programs():
    """`vendor` would fetch them from conda-forge, which is made up here."""
    vendor.all_pins = list


class Campaign:
    def __init__(self, disk, folder, repository, registry, front):
        self.disk, self.folder, self.repository, self.registry = disk, folder, repository, registry
        self.workspace = made_up_project(disk / "project", repository)
        self.workspace.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path), "TMPDIR": str(disk)}
        self.front, self.prefix = front, "first"
        noise = random.Random(0).randbytes
        repository.conda("tool", files={"share/tool": noise(100_000)})
        repository.wheel("lib", files={"lib.py": noise(50_000).hex()})
        self.workspace.write("tree/data", noise(150_000))
        self.workspace.extend("conda: [tool]\npip: [lib]\nfiles: {/srv: tree}")
        self.before, self.expected, self.seconds = {}, {}, {}
        for command in COMMANDS:
            self.before[command] = shutil.copytree(disk, folder / f"before-{command}")
            start = time.monotonic()
            self.must_succeed(command)
            self.seconds[command], self.expected[command] = time.monotonic() - start, self.result(command)
        self.after = shutil.copytree(disk, folder / "after")

    def start(self, command):
        words = {
            "export": ["--format=oci-archive", "--format=docker-archive", "--to=out"],
            "vendor": ["--to=vendor"],
            "publish": [f"--to={self.front}/{self.prefix}"],
        }
        return self.workspace.fork(command, *words.get(command, ()), first=without_helper_programs, folder=self.folder)

    def must_succeed(self, command):
        stderr = (process := self.start(command)).communicate()[1]
        assert process.returncode == 0, f"the next {command} ended with {process.returncode}:\n{stderr}"

    def result(self, command):
        path = self.workspace.path
        if command == "lock":
            return json.loads(self.workspace.lock_file.read_text()) | {"date": None}
        if command == "build":
            image = (layout := Layout(self.workspace.layout)).get(CELL, "linux/amd64")
            return image and [file_sha256(layout.blob(digest)) for digest in image.digests]
        if command == "publish":
            self.registry.crane("validate", "--remote", f"{self.registry.address}/{self.prefix}/{CELL}")
            return self.registry.digest(f"{self.prefix}/fake", CELL.partition(":")[2])
        return {file.name: file_sha256(file) for file in (path / _RESULTS[command]).rglob("*") if _is_payload(file)}

    def restore(self, state):
        for path in self.disk.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree(state, self.disk, dirs_exist_ok=True)

    def inject(self, seed):
        """Gives "right", "clear error" or "stopped". Anything else raises."""
        chance, (command, fault) = random.Random(seed), CASES[seed % len(CASES)]
        self.prefix = f"case-{seed}"
        self.prepare(command, fault, chance)
        with self.faulty(command, fault, chance) as started:
            outcomes = [self.outcome(name, process, fault) for name, process in started]
        # As the error of a damaged image says.
        if fault == "flipped byte" and command in ("export", "publish"):
            self.must_succeed("build")
        self.must_succeed(command)
        assert self.result(command) == self.expected[command], "the next run gave another result"
        assert not [*self.workspace.path.rglob(".draft-*")], "drafts are left"
        return max(outcomes, key=("right", "clear error", "stopped").index)

    def prepare(self, command, fault, chance):
        """Damage needs files to hit, and a server's faults need an empty cache."""
        is_damage = fault in ("flipped byte", "deleted cache files")
        self.restore(self.after if is_damage else self.before[command])
        if is_damage and command == "lock":
            self.workspace.lock_file.unlink()
        elif is_damage and chance.random() < 0.5:
            shutil.rmtree(self.workspace.path / {"build": "build", "publish": "releases", **_RESULTS}[command], True)
        elif not is_damage and (fault == "bad server" or chance.random() < 0.5):
            shutil.rmtree(self.workspace.cache, ignore_errors=True)

    def outcome(self, command, process, fault):
        stderr, status = process.communicate()[1], process.returncode
        assert "Traceback" not in stderr and "panicked" not in stderr, stderr
        if status == 0:
            assert self.result(command) == self.expected[command], f"{command} succeeded with {self.result(command)}"
            return "right"
        if fault == "kill" and status in (-signal.SIGKILL, -signal.SIGTERM, 130):
            return "stopped"
        assert status in (1, 2) and ("\nhint: " in stderr or (fault == "kill" and "Aborted" in stderr)), (
            f"{status}: {stderr}"
        )
        assert fault != "commands at once", stderr
        return "clear error"

    @contextmanager
    def faulty(self, command, fault, chance):
        commands = [command]
        if fault == "full disk":
            room = int(10 ** chance.uniform(3, 6.3))
            (self.disk / "ballast").write_bytes(bytes(shutil.disk_usage(self.disk).free - room))
        elif fault == "flipped byte":
            outputs = (self.workspace.layout / "blobs", *(self.workspace.path / name for name in _RESULTS.values()))
            _flip(chance.choice(_files(self.workspace.cache, *outputs)), chance)
        elif fault == "deleted cache files":
            for path in chance.sample(_files(self.workspace.cache), chance.randint(1, 8)):
                path.unlink()
        elif fault == "bad server":
            self.spoil_servers(chance)
        elif fault == "commands at once":
            others = COMMANDS if command in ("export", "vendor", "publish") else COMMANDS[:2]
            commands += [command, *chance.sample(others, chance.randint(0, 2))]
        started = [(name, self.start(name)) for name in commands]
        if fault == "kill":
            time.sleep(chance.uniform(0.05, 1) * self.seconds[command])
            started[0][1].signal_group(chance.choice((signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM)))
        yield started
        (self.disk / "ballast").unlink(missing_ok=True)
        self.repository.faults.clear()
        _registry_answers.clear()

    def spoil_servers(self, chance):
        names = sorted({path.name for path in self.repository.folder.rglob("*") if "." in path.name} | {"lib"})
        for name in chance.sample(names, 3):
            self.repository.faults[name] = [chance.choice((_cuts, _lies, _shortens, _fails, _lacks))] * chance.randint(
                1, 2
            )
        lie = chance.choice((500, 403, 404, 200)), {"errors": [{"code": "UNKNOWN", "message": "made up"}]}
        _registry_answers.extend([None] * chance.randint(0, 25) + [lie])


_registry_answers = []


def _is_payload(path):
    """A release manifest is a record that users keep, and also lists what other commands did."""
    return path.is_file() and path.stat().st_size and path.name != "release.json" and ".draft-" not in path.name


def _files(*folders):
    return sorted(path for folder in folders for path in folder.rglob("*") if _is_payload(path))


def _flip(path, chance):
    data, mode = bytearray(path.read_bytes()), path.stat().st_mode
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    path.chmod(0o600)
    path.write_bytes(data)
    path.chmod(mode)


def _cuts(handler, data):
    handler.send_response(200)
    handler.send_header("Content-Length", len(data))
    handler.end_headers()
    handler.wfile.write(data[: len(data) // 2])


def _lies(handler, data):
    answer(handler, 200, data[::-1])


def _shortens(handler, data):
    answer(handler, 200, data[: len(data) // 2])


def _fails(handler, _):
    answer(handler, 500)


def _lacks(handler, _):
    answer(handler, 404)


def main(disk, folder, crane, first, count):
    with (
        repository_in(folder / "repository") as repository,
        memory_registry(folder / "registry", crane) as registry,
        front_of(registry.address, lambda _: _registry_answers.pop(0) if _registry_answers else None) as front,
    ):
        campaign = Campaign(disk, folder, repository, registry, front)
        for seed in range(first, first + count):
            try:
                outcome = campaign.inject(seed)
            except Exception as error:
                outcome = f"WRONG, {type(error).__name__}: {error}"
                repository.faults.clear()
                _registry_answers.clear()
            print(json.dumps([seed, *CASES[seed % len(CASES)], outcome]), flush=True)


if __name__ == "__main__":
    from support.campaign import main

    main(*map(Path, sys.argv[1:4]), *map(int, sys.argv[4:]))
