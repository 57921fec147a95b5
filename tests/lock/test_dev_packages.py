"""An sdist builds with the cell's `-dev` packages, and a failure names the one to add."""

import re

import pytest

from envkiln.model.dev_packages import for_builds, lack_in


@pytest.mark.parametrize(
    ("output", "package"),
    [
        ("Error: pg_config executable not found.", "libpq-dev"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'curl-config'", "libcurl4-openssl-dev"),
        ("/bin/sh: 1: mariadb_config: not found\n/bin/sh: 1: mysql_config: not found", "default-libmysqlclient-dev"),
        ("Command 'pkg-config --exists mysqlclient' returned non-zero exit status 127.", "default-libmysqlclient-dev"),
        ("Command '['pkg-config', '--libs', 'libsystemd']' returned non-zero exit status 1.", "libsystemd-dev"),
        ("Package cairo was not found in the pkg-config search path.", "libcairo2-dev"),
        ('meson.build:31:12: ERROR: Dependency "dbus-1" not found, tried pkgconfig', "libdbus-1-dev"),
        (
            "sh: gdal-config: not found\na.c:9:10: fatal error: portaudio.h: No such file or directory",
            "portaudio19-dev",
        ),
        ("wrap.c:3:10: fatal error: graphviz/cgraph.h: No such file or directory", "libgraphviz-dev"),
        ("error: command 'swig' failed: No such file or directory", "swig"),
        ("sh: pg_config: not found\na.c:1:10: fatal error: mine.h: No such file or directory", None),
        ("running pg_config\nerror: no such option", None),
    ],
)
def test_a_builds_complaint_leads_to_debians_package(output, package):
    lack = lack_in(output, ())
    assert (lack and lack.apt[0]) == package


def test_nothing_is_proposed_that_the_build_has_in_some_form():
    complaint = "sh: curl-config: not found"
    assert lack_in(complaint, {"libssl-dev"}).apt == ("libcurl4-openssl-dev",)
    assert not lack_in(complaint, {"libcurl4-gnutls-dev"})
    assert for_builds(["git", "libfoo-dev=1.0", "swig"]) == ["libfoo-dev=1.0", "swig"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("requirement", "command", "status", "call"),
    [
        ("psycopg2", "lock", 2, "import psycopg2; print(psycopg2.extensions.libpq_version())"),
        ("pycurl==7.43.0.6", "lock", 2, "import pycurl; print(pycurl.Curl())"),
        ("mysqlclient", "lock", 2, "import MySQLdb; print(MySQLdb.get_client_info())"),
        ("pyaudio", "build", 1, "import pyaudio; print(pyaudio.get_portaudio_version())"),
    ],
)
def test_following_the_hint_builds(like_tiny, requirement, command, status, call):
    like_tiny.edit("[six]", f"[{requirement}]")
    refusal = like_tiny.envkiln(command, status=status).stderr
    like_tiny.extend(re.search(r"hint: .*add `(apt: \[.*?\])`", refusal)[1])
    if python := re.search(r"hint: .*`(python: .*?)`", refusal):
        like_tiny.edit("python: 3.12", python[1])
    like_tiny.envkiln("build")
    assert like_tiny.shell("tiny", f"python -c '{call}'")
