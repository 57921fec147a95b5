"""`os: ubuntu-…`, on stand-ins for Canonical's image and for Ubuntu's archive."""

import json
import shutil

import pytest
import trustme

from envkiln.image.layout import Layout
from envkiln.model.lock_file import read_lock
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors
from envkiln.tools.apt import apt_root
from support.advisories import advisory, write_zip
from support.debian import Key
from support.images import blob_of, image_of
from support.made_up import files_of, in_edition, put_shell_base
from support.packages import serving, symlink, tar_bytes
from support.ubuntu import STOCK_USER, UbuntuArchive, stanza_of, ubuntu_files

INSTALLED = {"Status": "install ok installed"}
STATUS = "\n".join(
    [
        stanza_of("procps", "0.9", **INSTALLED),
        stanza_of("gcc-base", "1", Source="gcc", **INSTALLED),
        stanza_of("libstdc++6", "1", Source="gcc", Depends="gcc-base (= 1)", **INSTALLED),
    ]
)
BASE_SYSTEM = {"ca-certificates", "media-types", "netbase", "tini", "tzdata", "tzdata-legacy"}
PATH = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}


@pytest.fixture(scope="module")
def key():
    return Key()


@pytest.fixture
def archive(tmp_path, key):
    made = UbuntuArchive(tmp_path / "archive", key)
    made.add_the_base_system()
    made.publish()
    return made


@pytest.fixture
def ubuntu(made_up, archive, bwrap, cache_path):
    """A cell on an image whose apt only notes what it is asked. The apt that locks is real."""
    made_up.cache = cache_path
    apt_root(Cache(cache_path))
    put_image(made_up, archive, bwrap)
    made_up.edit("base: oci:../base", "os: ubuntu-24.04")
    with serving(archive.folder) as address:
        made_up.env |= {"ENVKILN_UBUNTU_MIRROR": f"http://{address}/ubuntu"}
        made_up.env |= {"ENVKILN_UBUNTU_IMAGE": f"oci:{made_up.path / 'canonical'}"}
        yield made_up


def put_image(workspace, archive, bwrap, **more):
    files = ubuntu_files(archive.release, archive.key) | {"var/lib/dpkg/status": STATUS, "usr/bin/sh": symlink("bash")}
    files |= {"etc/passwd": f"root:x:0:0::/root:/bin/bash\n{STOCK_USER}"}
    files |= {"etc/group": "root:x:0:\nsudo:x:27:ubuntu\nusers:x:100:\nubuntu:x:1000:\n"}
    put_shell_base(workspace, bwrap, "canonical", **files | more)
    index = workspace.path / "canonical/index.json"
    index.write_text(index.read_text().replace('"base"', f'"{archive.release}"'))


def installed_by_layer(workspace):
    """The packages that the image's apt was given, for each layer."""
    lines = files_of(workspace)["asked-of-apt"].splitlines()
    return [{word.removeprefix("/tmp/debs/")[:-4] for word in line.split() if word.endswith(".deb")} for line in lines]


def test_a_cell_lies_on_the_pinned_image_and_names_no_mirror(ubuntu, archive, bwrap):
    archive.add("libatomic1", "2", pocket="-updates", Source="gcc", Depends="gcc-base (= 2)")
    archive.add("gcc-base", "2", pocket="-updates", Source="gcc")
    archive.add("libstdc++6", "2", pocket="-updates", Source="gcc", Depends="gcc-base (= 2)")
    archive.publish()
    ubuntu.extend("apt: [libatomic1]\naccounts: {jovyan: {uid: 1000, gid: 100, home: /home/jovyan}}")
    (built,) = ubuntu.json("build")
    # Nothing that the cell names needs the later libstdc++6, but the image's own would break beside gcc-base.
    assert installed_by_layer(ubuntu) == [BASE_SYSTEM | {"gcc-base", "libstdc++6"}, {"libatomic1"}]
    files = files_of(ubuntu)
    assert [line.partition(":")[0] for line in files["etc/passwd"].splitlines()] == ["root", "jovyan"]
    assert "ubuntu" not in files["etc/group"]
    lock = read_lock(ubuntu.lock_file)
    assert lock.os == json.loads(files["usr/share/envkiln/spec.json"])["os"] == "ubuntu-24.04"
    texts = ubuntu.lock_file.read_text() + "".join(files.values())
    assert ubuntu.env["ENVKILN_UBUNTU_MIRROR"] not in texts and "canonical" not in texts

    ubuntu.envkiln("render")
    assert f'"ubuntu@{lock.base.digest}"' in next(ubuntu.path.rglob("*Dockerfile*")).read_text()

    put_image(ubuntu, archive, bwrap, newer="1")
    assert ubuntu.json("build", env={"ENVKILN_UBUNTU_IMAGE": "oci:elsewhere"})[0]["digest"] == built["digest"]
    assert [change["name"] for change in ubuntu.json("lock", "--update", "base")[0]["changes"]] == ["base"]


@pytest.mark.slow
def test_a_cell_extends_one_on_ubuntu(ubuntu, archive):
    archive.add("htop")
    archive.publish()
    (parent,) = ubuntu.json("build")
    for named in ("fake", f"oci:{ubuntu.layout}:fake:py3.12-cpu"):
        top = ubuntu.copy_to(ubuntu.path / f"top-{len(named)}")
        top.matrix.write_text(f"{top.matrix.read_text()}  top:\n    extends: {named}\n    apt: [htop]\n")
        (built,) = top.json("build", "top")
        assert [one["digest"] for one in built["layers"][:2]] == [one["digest"] for one in parent["layers"][:2]]
        lock = read_lock(next(top.path.glob("environments/locks/top/*.json")))
        assert (lock.os, {deb.name for deb in lock.debian}) == ("ubuntu-24.04", BASE_SYSTEM | {"htop"})


@pytest.mark.slow
def test_a_childs_certificates_join_the_roots_that_were_added_to_ubuntu(ubuntu, archive, bwrap):
    public, ours = (trustme.CA().cert_pem.bytes().decode() for _ in range(2))
    bundle = "etc/ssl/certs/ca-certificates.crt"
    apt = f"#!/bin/bash\nmkdir -p /etc/ssl/certs\nprintf %s '{public}' >/{bundle}\n"
    put_image(ubuntu, archive, bwrap, **{"usr/bin/apt-get": apt})
    ubuntu.write("ours.pem", ours)
    ubuntu.edit("environments:\n", "environments:\n  child: {extends: fake, certificates: [ours.pem]}\n")
    ubuntu.envkiln("build")
    assert files_of(ubuntu)[bundle] == public + ours


def test_debians_names_find_ubuntus_packages(ubuntu, archive):
    archive.add("libasound2t64", Provides="libasound2 (= 1)")
    archive.add("liboss4-salsa-asound2", Provides="libasound2")
    archive.add("libturbojpeg", component="universe")
    archive.add("pkg-config")
    archive.add("pkgconf", Provides="pkg-config", Breaks="pkg-config")
    archive.add("libaio1t64")
    archive.publish()
    ubuntu.extend("apt: [libasound2, libturbojpeg0, pkg-config, pkgconf]")
    ubuntu.envkiln("build")
    assert installed_by_layer(ubuntu)[1] == {"libasound2t64", "libturbojpeg", "pkgconf"}
    ubuntu.edit("libasound2", "libaio1")
    assert "libaio1t64" in ubuntu.envkiln("lock", status=2).stderr
    ubuntu.edit("libaio1", "chromium")
    assert "only as a snap" in ubuntu.envkiln("lock", status=2).stderr


def test_a_phased_update_is_taken_only_by_name(ubuntu, archive):
    phased = {"pocket": "-updates", "Phased_Update_Percentage": 90}
    archive.add("htop", "1")
    archive.add("htop", "2", **phased)
    archive.add("new", "2", Depends="libnew", pocket="-updates")
    archive.add("libnew", "2", **phased)
    # The image has a part of this update already.
    archive.add("g++", "1", Source="gcc", **phased)
    archive.publish()
    ubuntu.extend("apt: [htop, g++]")
    ubuntu.envkiln("lock")
    assert ubuntu.locked("debian").items() >= {"htop": "1", "g++": "1"}.items()
    ubuntu.edit("g++]", "new]")
    assert "`apt: [libnew=2]`" in ubuntu.envkiln("lock", status=2).stderr
    ubuntu.edit("new]", "new, libnew=2]")
    ubuntu.envkiln("lock")
    assert ubuntu.locked("debian")["libnew"] == "2"


@pytest.mark.slow
def test_arm64_and_22_04(ubuntu, archive, bwrap):
    ubuntu.extend("platform: linux/arm64")
    (older := UbuntuArchive(archive.folder, archive.key, "22.04")).add_the_base_system()
    older.publish()
    shutil.rmtree(archive.folder / "ubuntu")
    ubuntu.envkiln("lock")
    before = read_lock(ubuntu.lock_file)
    put_image(ubuntu, older, bwrap)
    ubuntu.edit("24.04", "22.04")
    ubuntu.envkiln("lock")
    after = read_lock(ubuntu.lock_file)
    assert {deb.name: deb.archive for deb in after.debian} == dict.fromkeys(
        BASE_SYSTEM - {"tzdata-legacy"}, "ubuntu-ports"
    )
    assert after.base.sha256 != before.base.sha256


@pytest.mark.slow
def test_a_superseded_file_comes_from_the_snapshots_or_is_relocked(ubuntu, archive, tmp_path):
    # The cache is shared, so the file must be one that no other test has fetched.
    path = archive.add("htop", "1", files={"place": str(tmp_path)})
    archive.publish()
    ubuntu.extend("apt: [htop]")
    ubuntu.envkiln("lock")
    stamp = read_lock(ubuntu.lock_file).date.replace("-", "").replace(":", "")
    (snapshot := archive.folder / "snapshots/ubuntu" / stamp / path).parent.mkdir(parents=True)
    (archive.folder / "ubuntu" / path).rename(snapshot)
    archive.add("htop", "2")
    archive.publish()
    server = ubuntu.env["ENVKILN_UBUNTU_MIRROR"].removesuffix("/ubuntu")
    ubuntu.env["ENVKILN_UBUNTU_SNAPSHOT"] = f"{server}/none"
    assert "ENVKILN_UBUNTU_SNAPSHOT" in ubuntu.envkiln("build", status=1).stderr
    (relocked := ubuntu.copy_to(tmp_path / "relocked")).envkiln("build", "--relock-missing")
    assert relocked.locked("debian")["htop"] == "2"
    ubuntu.envkiln("build", env={"ENVKILN_UBUNTU_SNAPSHOT": f"{server}/snapshots"})
    assert ubuntu.locked("debian")["htop"] == "1"


def test_a_lock_is_scanned_by_its_sources_and_fixed(ubuntu, archive, tmp_path):
    archive.add("bsdutils", "1:2.39-9", Source="util-linux (2.39-9)")
    archive.publish()
    ubuntu.extend("apt: [bsdutils]")
    ubuntu.envkiln("lock")
    data = write_zip(tmp_path / "osv.zip", advisory("UBUNTU-CVE-1", "util-linux", "2.39-9ubuntu1", "Ubuntu:24.04:LTS"))
    result = ubuntu.json("scan", "--advisories", data)
    assert [(one["package"], one["fixed"]) for one in result["findings"]] == [("bsdutils", "2.39-9ubuntu1")]
    assert any("Ubuntu's own image" in gap["reason"] for gap in result["uncovered"])
    archive.add("bsdutils", "1:2.39-9ubuntu1", pocket="-security", Source="util-linux (2.39-9ubuntu1)")
    archive.publish()
    ubuntu.envkiln("lock", "--fix", "--advisories", data)
    assert ubuntu.locked("debian")["bsdutils"] == "1:2.39-9ubuntu1"


@pytest.mark.slow
def test_an_image_or_an_archive_that_is_not_ubuntus_is_refused(ubuntu, archive, bwrap, tmp_path):
    archive.key = Key()
    archive.publish()
    assert "ENVKILN_UBUNTU_KEYRING" in ubuntu.envkiln("lock", status=1).stderr
    (tmp_path / "site.gpg").write_bytes(archive.key.public)
    ubuntu.envkiln("lock", env={"ENVKILN_UBUNTU_KEYRING": str(tmp_path / "site.gpg")})
    put_image(ubuntu, archive, bwrap, **{"usr/lib/os-release": 'ID=debian\nVERSION_ID=12\nPRETTY_NAME="Debian 12"\n'})
    assert "24.04 is Debian 12" in ubuntu.envkiln("lock", "--update", "base", status=2).stderr


@pytest.mark.slow
def test_an_earlier_edition_is_told_to_upgrade(ubuntu):
    ubuntu.edit("os: ubuntu-24.04", "base: oci:../base")
    in_edition(ubuntu, 2)
    ubuntu.edit("base: oci:../base", "os: ubuntu-24.04")
    assert "hint: run `envkiln lock --upgrade`" in ubuntu.envkiln("build", status=2).stderr
    ubuntu.envkiln("lock", "--upgrade")
    assert ubuntu.locked("debian").keys() == BASE_SYSTEM


def test_the_ports_mirror_and_the_snapshots_follow_the_main_one(monkeypatch):
    monkeypatch.setenv("ENVKILN_UBUNTU_MIRROR", "http://site.invalid/ubuntu/")
    monkeypatch.setenv("ENVKILN_UBUNTU_SNAPSHOT", "http://old.invalid")
    assert mirrors.debian_mirror("ubuntu-ports") == "http://site.invalid/ubuntu-ports"
    monkeypatch.setenv("ENVKILN_UBUNTU_PORTS_MIRROR", "http://site.invalid/arm")
    assert mirrors.debian_mirror("ubuntu-ports") == "http://site.invalid/arm"
    assert (
        mirrors.debian_snapshot("ubuntu-ports", "2026-01-31T12:00:00Z") == "http://old.invalid/ubuntu/20260131T120000Z"
    )


def system_and_step_of(workspace):
    """Build it, and return those two layers."""
    labels = [layer["holds"] for layer in workspace.json("build")[0]["layers"]]
    project = workspace.project
    layers = dict(zip(labels, project.images.last(project.cells()[0]).layers, strict=True))
    return [layers["debian-12"], layers["run step 1"]]


@pytest.fixture
def real_stand_in(like_tiny, key, registry, tmp_path):
    """Debian 12 with Ubuntu's files and user, less what Canonical's image lacks. The archive has those packages."""
    like_tiny.extend("""
        run:
          - |
            dpkg --purge ca-certificates openssl media-types netbase tini tzdata; rm -f /etc/apt/sources.list
            useradd --uid 1000 --comment Ubuntu --shell /bin/bash --groups sudo --create-home ubuntu
    """)
    own = blob_of(tmp_path, tar_bytes(ubuntu_files("24.04", key)))
    image = image_of([*system_and_step_of(like_tiny), own], PATH, settings={"Cmd": ["/bin/bash"]})
    Layout(tmp_path / "canonical").put("24.04", image)
    registry.crane("push", tmp_path / "canonical", f"{registry.address}/library/ubuntu:24.04")
    archive = UbuntuArchive(tmp_path / "archive", key)
    archive.add("tzdata-legacy")
    for deb in read_lock(like_tiny.lock_file).debian:
        if deb.name in {*BASE_SYSTEM, "openssl"}:
            archive.add_repacked(Cache(like_tiny.cache).find("downloads", deb.sha256))
    archive.publish()
    with serving(archive.folder) as address:
        mirror = {"ENVKILN_UBUNTU_MIRROR": f"http://{address}/ubuntu"}
        yield registry.env | mirror | {"ENVKILN_UBUNTU_IMAGE": f"{registry.address}/library/ubuntu"}


@pytest.mark.slow
def test_a_real_dpkg_installs_zstd_packages_and_the_image_works(real_stand_in, workspace, tmp_path):
    workspace.env |= real_stand_in
    workspace.write("matrix.yaml", "environments:\n  real:\n    python: 3.12\n    os: ubuntu-24.04\n")
    workspace.extend("conda_cli: false\naccounts: {app: {uid: 1000, home: /home/app}}\nuser: 1000")
    workspace.envkiln("build")
    script = """id; dpkg --audit; test -s /etc/ssl/certs/ca-certificates.crt
        test ! -e /usr/share/man/man1/openssl.1ssl.gz
        python -c 'import zoneinfo; print(zoneinfo.ZoneInfo("Asia/Tokyo"))'"""
    assert workspace.shell("real", script).split() == [
        "uid=1000(app)",
        "gid=1000(app)",
        "groups=1000(app)",
        "Asia/Tokyo",
    ]
    assert {result["status"] for result in workspace.json("test")} == {"passed"}
    workspace.envkiln("audit")
    purls = [one.get("purl", "") for one in json.loads(workspace.envkiln("sbom", "real").stdout)["components"]]
    assert {purl.split("/")[1] for purl in purls if purl.startswith("pkg:deb/")} == {"ubuntu"}
    data = write_zip(tmp_path / "osv.zip", advisory("UBUNTU-CVE-1", "glibc", None, "Ubuntu:24.04:LTS"))
    assert {one["package"] for one in workspace.json("scan", "--advisories", data)["findings"]} == {"libc6", "libc-bin"}


@pytest.mark.slow
def test_any_base_keeps_a_package_that_must_move_with_another(like_tiny, archive, workspace, tmp_path):
    """Without a pin for it, the base's apt would remove it to make room for the later library."""
    old = [archive.add("library", "1"), archive.add("program", "1", Depends="library (= 1)")]
    for name in ("program", "plugin"):
        archive.add(name, "2", Depends="library (= 2)")
    archive.add("library", "2")
    archive.publish()
    for path in old:
        like_tiny.write(f"debs/{path.rpartition('/')[2]}", (archive.folder / "ubuntu" / path).read_bytes())
    with serving(archive.folder) as address:
        like_tiny.extend(f"""
            files: {{/debs: debs}}
            run:
              - |
                dpkg --install /debs/*; rm -f /etc/apt/sources.list.d/*
                echo 'deb [trusted=yes] http://{address}/ubuntu noble main' >/etc/apt/sources.list
        """)
        Layout(tmp_path / "theirs").put("base", image_of(system_and_step_of(like_tiny), PATH))
        workspace.write("matrix.yaml", f"environments:\n  real:\n    python: 3.12\n    base: oci:{tmp_path}/theirs\n")
        workspace.extend("conda_cli: false\nbytecode: false\napt: [plugin]")
        workspace.envkiln("build")
    listed = workspace.shell("real", "dpkg-query --show library plugin program")
    assert listed.split() == ["library", "2", "plugin", "2", "program", "2"]
