"""An image is an ordinary system for a uid that it has no account for."""

import pytest

import build_nss_module
from envkiln.base.platforms import PLATFORMS
from envkiln.model.editions import editions, newest_edition
from envkiln.model.ordinary_system import nss_module_file
from support.made_up import files_of, put_shell_base

UNKNOWN = ("--user", "12345:777")
HOME = "/tmp/envkiln-12345"


def bash(workspace, script, *flags):
    return workspace.envkiln("run", "tiny", *flags, "--", "bash", "-euc", script).stdout.splitlines()


def test_time_zones_and_mime_types_are_there(tiny):
    script = """
        for zone in Europe/Paris US/Eastern; do TZ=$zone date -d @0 +%H%Z; done
        readlink -e /etc/localtime
        python -c 'import mimetypes; print(mimetypes.guess_type("a.flac")[0])'
    """
    assert bash(tiny, script) == ["01CET", "19EST", "/usr/share/zoneinfo/Etc/UTC", "audio/flac"]


def test_every_program_finds_a_name_and_the_same_private_home(tiny):
    script = """
        id; getent passwd 12345 uid12345 | uniq; getent group gid777
        touch ~/file; stat -c '%n %a' ~
        HOME=/ sh -lc 'echo ~'
        HOME=/root BASH_ENV= bash -ic 'echo ~' 2>/dev/null
        HOME=/ python -c 'import getpass, os; print(getpass.getuser(), os.environ["HOME"])'
    """
    assert bash(tiny, script, *UNKNOWN) == [
        "uid=12345(uid12345) gid=777(gid777) groups=777(gid777)",
        f"uid12345:*:12345:777:uid12345:{HOME}:/bin/bash",
        "gid777:*:777:",
        f"{HOME} 700",
        HOME,
        HOME,
        f"uid12345 {HOME}",
    ]


def test_a_given_home_stays_and_one_that_is_no_use_does_not(tiny):
    script = """
        long=/tmp$(printf '/%0200d' {1..10}); mkdir -p "$long" /tmp/a:b
        for home in /opt "$long" /tmp/a:b relative ''; do
          [ "$(HOME=$home getent passwd 12345 | cut -d: -f6)" = "$home" ] && echo kept || echo replaced
        done
        HOME=/tmp/to-be-made bash -c 'echo ~'
    """
    assert bash(tiny, script, *UNKNOWN) == ["kept", "kept", "replaced", "replaced", "replaced", "/tmp/to-be-made"]


def test_a_folder_or_a_link_that_is_in_the_way_is_passed_over(tiny, tmp_path):
    (tmp_path / "envkiln-12345").mkdir(0o755)
    (tmp_path / "private").mkdir(0o700)
    (tmp_path / "envkiln-12345-1").symlink_to("private")
    script = """echo ~; HOME=/ python -c 'import os; print(os.environ["HOME"])'"""
    assert bash(tiny, script, *UNKNOWN, "--mount", f"{tmp_path}:/tmp") == [f"{HOME}-2"] * 2


def test_an_account_keeps_its_name_and_its_shell_gets_a_home_if_it_has_none(tiny):
    assert bash(tiny, "whoami; echo ~", "--user", "nobody") == ["nobody", "/tmp/envkiln-65534"]


def test_other_numbers_stay_unknown_and_root_can_add_accounts(tiny):
    unknown = "! getent passwd 12346 uid12346 uid012345 uid12345x uid && ! getent group 778 gid778"
    assert bash(tiny, unknown, *UNKNOWN) == []
    script = "groupadd --gid 777 own; useradd --uid 12345 --gid own named; useradd next; id next; echo ~"
    assert bash(tiny, script, "--user", "0:777") == ["uid=12346(next) gid=12346(next) groups=12346(next)", "/root"]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (None, "passwd: files envkiln\ngroup: files envkiln\n"),
        (
            "# passwd: nis\npasswd: determined files sss # ours\nhosts: dns",
            "# passwd: nis\npasswd: determined files sss envkiln # ours\nhosts: dns\ngroup: files envkiln\n",
        ),
        ("passwd: envkiln files\ngroup:\tfiles \n", "passwd: envkiln files\ngroup:\tfiles envkiln \n"),
    ],
)
def test_a_bases_own_services_stay_and_come_first(made_up, bwrap, theirs, ours):
    put_shell_base(made_up, bwrap, **({"etc/nsswitch.conf": theirs} if theirs else {}))
    made_up.envkiln("build")
    assert files_of(made_up)["etc/nsswitch.conf"] == ours
    assert made_up.envkiln("run", "fake", *UNKNOWN, "--", "bash", "-c", "echo ~uid12345").stdout == f"{HOME}\n"


@pytest.mark.slow
@pytest.mark.mirrors
def test_the_kept_modules_are_what_their_source_compiles_to(tmp_path):
    build_nss_module.build(tmp_path)
    for platform in PLATFORMS.values():
        kept = editions()[newest_edition()].path(nss_module_file(platform))
        assert kept.read_bytes() == (tmp_path / kept.name).read_bytes(), "run scripts/build_nss_module.py"
