"""Each recorded command, flag, key and Make target still works. There may be more of them."""

import json
import re
import subprocess

import pytest
import yaml

from released.patterns import differences
from released.records import Recorded
from support.cloud import NO_ACCOUNTS, answering
from support.workspace import CHECKOUT


@pytest.fixture
def interface(release):
    return json.loads((release / "interface.json").read_text())


@pytest.fixture
def no_accounts():
    """Variables that give cloud libraries dummy keys, and no address but one on loopback that refuses."""
    with answering(lambda _: (403, b"not in this test")) as address:
        yield {
            **NO_ACCOUNTS,
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy"),
            **dict.fromkeys(("AWS_ENDPOINT_URL", "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE"), address),
            **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), address.removeprefix("http://")),
        }


CORRECTED = {
    "1": {
        "export": r"\[3\]\.(sha256|size) ",  # A sqsh's /etc/rc did not source /etc/rc.local.
        # The master refuses a small disk, and a CPU machine has no CUDA image.
        "cloud determined": r".*(_size is 100, and was 50|\[1\].*\.cuda is missing)",
    },
    "2": {"init": r"\.written has nothing like '\.gitignore'"},  # `import` has written it by then.
}
"""The differences that fix a wrong result, by release and command."""
PASSED_UNKNOWN = ("1", "2")
"""The releases whose `check` passed a cell that had only unknown verdicts."""


def changed_answers(release, workspace, answers, registry_address=""):
    def filled(recorded):
        text = json.dumps(recorded).replace("{project}", str(workspace.path))
        return json.loads(text.replace("{registry}", registry_address))

    changed, corrections = {}, CORRECTED.get(release.name, {})
    for answer in filled(answers):
        # Other tests use the shared cache, so none may clean it.
        env = {"ENVKILN_CACHE": str(workspace.path / "cache")} if answer["words"][0] == "cache" else {}
        allowed = ["--allow-unknown"] if release.name in PASSED_UNKNOWN and answer["words"][0] == "check" else []
        printed = workspace.envkiln(*answer["words"], *allowed, status=answer["status"], env=env).stdout
        line = " ".join(answer["words"])
        corrected = next((pattern for command, pattern in corrections.items() if line.startswith(command)), "$")
        found = differences(answer["prints"], json.loads(printed))
        if found := [difference for difference in found if not re.match(corrected, difference)]:
            changed[line] = found
    return changed


def test_commands_print_the_recorded_json(release, tmp_path, cache_path, registry, no_accounts):
    project = Recorded.unpacked(release / "made-up", tmp_path / "made-up", cache_path)
    project.env = no_accounts | registry.env | {"ENVKILN_VENDOR": str(project.path / "vendor")}
    if release.name == "1":
        waive_the_bad_command(project)
    answers = project.read("answers.json")
    cloud = next(number for number, answer in enumerate(answers) if answer["words"][:2] == ["cloud", "build"])
    assert changed_answers(release, project, answers[:cloud], registry.address) == {}
    rest = with_todays_disk(project, answers[cloud:]) if release.name == "1" else answers[cloud:]
    assert changed_answers(release, project, rest, registry.address) == {}


def waive_the_bad_command(project):
    """The made-up base has no /bin/sh, so that command really can't start. The first release didn't check."""
    policy = yaml.safe_load((path := project.matrix.with_name("audit.yaml")).read_text())
    policy["waivers"].append({"id": "bad-command", "image": "settings:*", "reason": "made up", "expires": "2999-01-01"})
    path.write_text(yaml.safe_dump(policy))


def with_todays_disk(project, answers):
    """A machine image is named after its provisioning, which has been corrected. The recorded one is still listed."""
    (disk,) = project.path.glob("build/cloud/disks/*/*.qcow2")
    assert [image["name"] for image in project.json("cloud", "list", "on-premises")] == [disk.stem]
    # Not by `--dry-run`, which needs qemu.
    machines = project.project.machine_images(release=project.path / "build/release.json")
    (name,) = (build.name for build in machines._builds(machines.targets(["on-premises"]), frozen=True))
    # The recorded stand-in lacks the first bytes of a qcow2.
    disk.rename(disk.with_stem(name)).write_bytes(b"QFI\xfb")
    return json.loads(json.dumps(answers).replace(disk.stem, name))


def test_commands_that_run_an_image_print_the_recorded_json(release, tiny):
    assert changed_answers(release, tiny, json.loads((release / "fresh/answers.json").read_text())) == {}


def test_each_command_has_its_flags_and_their_choices(interface, workspace):
    """Each runs in its own process, since click keeps the help flags with which another test first saw a command."""
    for command, flags in interface["commands"].items():
        shown = set(re.findall(r"[\w/-]+", workspace.envkiln(*command.split()[1:], "--help").stdout))
        assert set(flags) - shown == set(), command


@pytest.mark.parametrize(("kind", "flags"), [("matrix_keys", []), ("feature_keys", ["--feature"])])
def test_the_schemas_have_their_keys(interface, workspace, kind, flags):
    schema = json.loads(workspace.envkiln("schema", *flags).stdout)
    keys = {key for model in [schema, *schema["$defs"].values()] for key in model.get("properties", ())}
    assert set(interface[kind]) - keys == set()


def test_make_has_its_targets(interface):
    done = subprocess.run(["make", "--dry-run", *interface["make_targets"]], cwd=CHECKOUT, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("pattern", "found", "count"),
    [
        ({"a": "<text>"}, {"a": "new words", "b": 1}, 0),
        ({"a": "<text>", "b": 1, "c": None}, {"a": 1, "b": True}, 3),
        ([], [1], 1),
        ([1, 2], [2, 1], 2),
        ([{"a": 1}, "<more>"], [{"a": 2}, {"a": 1}], 0),
        ([{"a": 1}, "<more>"], [{"a": 2}], 1),
    ],
)
def test_a_pattern_allows_additions_and_nothing_else(pattern, found, count):
    assert len(differences(pattern, found)) == count
