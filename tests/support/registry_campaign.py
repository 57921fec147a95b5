"""Deletes and damages layers and records in the reference registry, and then publishes from an empty runner."""

import json
import random
import shutil

from support.made_up import CELL
from support.runners import empty_runner, records_in

CHANGES = ("nothing", "an edit", "a package", "another repository")
_TAG = CELL.partition(":")[2]


class RegistryCampaign:
    def __init__(self, workspace, repository, registry):
        self.registry, self.storage = registry, registry.folder / "data/docker/registry/v2"
        noise = random.Random(0).randbytes
        for name in ("tool", "added"):
            repository.conda(name, files={f"share/{name}": noise(50_000)})
        repository.wheel("lib", files={"lib.py": noise(20_000).hex()})
        workspace.write("tree/data", noise(50_000))
        # The step stands on all that is below it, so a runner that makes it must download those layers.
        workspace.extend("conda: [tool]\npip: [lib]\nfiles: {/srv: tree}\nrun: [cat /srv/data >/copy]")
        workspace.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
        workspace.envkiln("lock")
        self.projects = {change: _changed(empty_runner(workspace), change) for change in CHANGES}
        self.expected = {
            change: empty_runner(one).json("build", _name(change))[0]["digest"] for change, one in self.projects.items()
        }
        workspace.envkiln(*self.words)
        (record,) = records_in(registry, "ml/fake")
        self.parts = {
            "record": [record],
            "facts": list(registry.get(f"ml/fake/blobs/{record}").json()["facts"]),
            "layer": [layer["digest"] for layer in registry.get(f"ml/fake/manifests/{_TAG}").json()["layers"]],
        }
        self.sound = shutil.copytree(self.storage, registry.folder / "sound")

    @property
    def words(self):
        return "publish", "--to", f"{self.registry.address}/ml", "--allow-audit-errors", "--json"

    def inject(self, seed):
        """Gives "right" or "clear error". Anything else raises."""
        chance, change = random.Random(seed), CHANGES[seed % len(CHANGES)]
        shutil.rmtree(self.storage)
        shutil.copytree(self.sound, self.storage)
        parts = chance.sample(sorted(self.parts), chance.choice((1, 1, 2, 3)))
        hit = {digest: part for part in parts for digest in _some(self.parts[part], chance)}
        faults = {digest: chance.choice(_FAULTS) for digest in hit}
        for digest, fault in faults.items():
            fault(self, digest, chance)
        process = (runner := empty_runner(self.projects[change])).fork(*self.words, _name(change))
        stdout, stderr = process.communicate()
        for folder in (runner.path, runner.cache):
            shutil.rmtree(folder)
        assert "Traceback" not in stderr, stderr
        damaged = {digest for digest, fault in faults.items() if hit[digest] == "layer" and fault not in _DELETIONS}
        if process.returncode:
            # The reference registry keeps a damaged blob, whatever it is sent. Nothing else may stop a publish.
            assert process.returncode == 1 and "\nhint: " in stderr and any(one in stderr for one in damaged), stderr
            return "clear error"
        (published,) = json.loads(stdout)
        assert published["digest"] == self.expected[change], f"{change}: {faults}\n{stderr}"
        # Other bytes of the same size show only to someone who downloads them.
        if not any(faults[digest] is _flip for digest in damaged):
            self.registry.crane("validate", "--remote", published["reference"])
        return "right"

    def data_of(self, digest):
        return self.storage / "blobs/sha256" / digest[7:9] / digest[7:] / "data"


def _changed(workspace, change):
    if change == "an edit":
        workspace.write("tree/data", "edited")
    elif change == "a package":
        workspace.edit("[tool]", "[tool, added]")
    elif change == "another repository":
        workspace.edit("fake:", "twin:")
        workspace.matrix.write_text(f"{workspace.matrix.read_text()}  fake: {{python: 3.12}}\n")
    workspace.envkiln("lock", _name(change))
    return workspace


def _name(change):
    return "twin" if change == "another repository" else "fake"


def _some(digests, chance):
    return chance.sample(digests, chance.choice((1, 1, min(2, len(digests)), len(digests))))


def _unlink(campaign, digest, _):
    shutil.rmtree(campaign.storage / "repositories/ml/fake/_layers/sha256" / digest[7:])


def _delete(campaign, digest, _):
    campaign.data_of(digest).unlink()


def _flip(campaign, digest, chance):
    data = bytearray((path := campaign.data_of(digest)).read_bytes())
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    path.write_bytes(data)


def _cut(campaign, digest, chance):
    data = (path := campaign.data_of(digest)).read_bytes()
    path.write_bytes(data[: chance.randrange(len(data))])


def _swap(campaign, digest, chance):
    """It gets the bytes of another layer, or of another layer's facts."""
    others = [one for one in (*campaign.parts["layer"], *campaign.parts["facts"]) if one != digest]
    source = campaign.sound / campaign.data_of(chance.choice(others)).relative_to(campaign.storage)
    shutil.copyfile(source, campaign.data_of(digest))


_DELETIONS = (_unlink, _delete)
_FAULTS = (*_DELETIONS, _flip, _cut, _swap)
