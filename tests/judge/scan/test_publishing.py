import pytest

from support.advisories import advisory, write_zip
from support.made_up import CELL


@pytest.fixture(autouse=True)
def built(locked, crane):
    locked.env["ENVKILN_CRANE"] = str(crane)
    locked.envkiln("build")


def test_publish_enforces_the_policy_before_it_pushes(locked, registry):
    def publish(*flags, **options):
        return locked.envkiln("publish", "--to", f"{registry.address}/team", *flags, env=registry.env, **options)

    write_zip(locked.path / "data/PyPI.zip", advisory("A-1", "old", "2"))
    locked.write("scan.yaml", "require_data: [PyPI]")
    assert "there are no advisories" in publish(status=2).stderr
    said = publish("--advisories", "data", status=1).stderr
    assert f"the image violates the policy environments/scan.yaml:\n  {CELL}: old 1.0 has A-1" in said
    assert "`exceptions`" in said
    write_zip(locked.path / "other/PyPI.zip", advisory("A-2", "absent"))
    locked.write("scan.yaml", "require_data: [Debian]")
    hint = publish("--advisories", "other", status=1).stderr.splitlines()[-1]
    assert "--advisories" in hint and "exceptions" not in hint
    locked.write("scan.yaml", "require_data: [PyPI]")
    assert "A-1" in locked.envkiln("scan", f"oci:build/oci:{CELL}", "--advisories", "data", status=1).stdout
    assert not any("manifests" in write for write in registry.writes()), "only layers of packages have travelled"
    locked.write("scan.yaml", "require_data: [PyPI]\nexceptions: [{id: A-1, reason: Unused., expires: 2999-01-01}]")
    publish("--advisories", "data")
    assert any("manifests" in write for write in registry.writes())


def test_without_a_policy_publish_asks_for_no_advisories(locked, registry, repository):
    locked.envkiln("publish", "--to", f"{registry.address}/team", env=registry.env)
    assert not [path for path in repository.requests if "osv" in path]
