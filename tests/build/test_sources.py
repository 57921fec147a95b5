"""Sources of each kind, through each builder, in real images."""

import gzip
import hashlib

import pytest

from support.packages import commit, git, tar_bytes

MAKEFILE = """\
hello: hello.c
\t$(CC) $(LDFLAGS) -o $@ $< -lanswer
install:
\tinstall -D hello $(DESTDIR)$(PREFIX)/bin/hello
"""
HELLO = (
    '#include <stdio.h>\n#include "parts/word.h"\nint answer(void);\nint main() { printf(WORD " %d\\n", answer()); }\n'
)
PATCH = '--- a/parts/word.h\n+++ b/parts/word.h\n@@ -1 +1 @@\n-#define WORD "plain"\n+#define WORD "patched"\n'


def compiled(built):
    return [
        layer["holds"].partition(",")[0]
        for layer in built[0]["layers"]
        if "source" in layer["holds"] and not layer["reused"]
    ]


@pytest.mark.slow
def test_a_fork_with_a_submodule_a_patch_and_a_library_before_it(like_tiny, tmp_path):
    commit(tmp_path / "parts", {"word.h": '#define WORD "plain"\n'})
    commit(fork := tmp_path / "fork", {"Makefile": MAKEFILE, "hello.c": HELLO, "unique": str(tmp_path)})
    git(fork, "submodule", "add", tmp_path / "parts", "parts")
    commit(fork, {})
    like_tiny.write("word.patch", PATCH.replace("\n", "\r\n").encode())
    like_tiny.write("answer/answer.c", f"int answer(void) {{ return 42; }} // {tmp_path}")
    like_tiny.extend(f"""
        sources:
          hello: {{git: {fork}, ref: main, patches: [word.patch], builder: make, against: [answer]}}
          answer:
            path: answer
            builder: script
            script: mkdir -p "$DESTDIR$PREFIX/lib" && cc -shared -o "$DESTDIR$PREFIX/lib/libanswer.so" answer.c
    """)
    assert compiled(like_tiny.json("build")) == ["answer", "hello"]
    assert like_tiny.shell("tiny", "hello; ! command -v cc") == "patched 42"

    commit(fork, {"hello.c": HELLO.replace("answer())", "answer() + 1)")})
    like_tiny.edit("[six]", "[six, iniconfig]")
    assert compiled(like_tiny.json("build")) == []
    like_tiny.envkiln("lock", "--update", "hello")
    assert compiled(like_tiny.json("build")) == ["hello"]
    assert like_tiny.shell("tiny", "hello") == "patched 43"


def test_a_tarball_a_checkout_and_an_editable_install(like_tiny, repository, tmp_path):
    data = gzip.compress(tar_bytes({"notes-1/README": "from a tarball"}))
    repository.publish("notes", "notes-1.tar.gz", data)
    commit(tmp_path / "live", {"pyproject.toml": '[project]\nname = "live"\nversion = "1"\n', "live/__init__.py": ""})
    like_tiny.extend(f"""
        sources:
          notes:
            url: {repository.url}/simple/notes/notes-1.tar.gz
            sha256: {hashlib.sha256(data).hexdigest()}
            builder: checkout
            prefix: /workspace/notes
          live: {{git: {tmp_path}/live, ref: main, builder: editable, prefix: /workspace/live}}
    """)
    like_tiny.envkiln("build")
    script = (
        "cat /workspace/notes/README; echo; echo 'print(7)' >/workspace/live/live/__init__.py; python -c 'import live'"
    )
    assert like_tiny.shell("tiny", script) == "from a tarball\n7"


def test_a_replaced_package_leaves_only_its_record(like_tiny):
    like_tiny.write("mine/six.py", "MINE = True")
    like_tiny.extend("sources: {mine: {path: mine, builder: checkout, prefix: /srv, replaces: [six]}}")
    like_tiny.envkiln("build")
    assert (
        like_tiny.shell("tiny", "pip show -q six; test ! -e /opt/conda/lib/python3.12/site-packages/six.py; ls /srv")
        == "six.py"
    )


def test_a_build_killed_for_memory_goes_again_with_fewer_jobs(like_tiny, tmp_path):
    like_tiny.write("greedy/unique", str(tmp_path))
    script = '[ "$JOBS" = 1 ] || kill -9 $$; echo "$MAKEFLAGS" >"$DESTDIR/jobs"'
    like_tiny.extend(f"sources: {{greedy: {{path: greedy, builder: script, script: '{script}'}}}}")
    assert "ran out of memory; trying again with 1" in like_tiny.envkiln("build", "--jobs", "2").stderr
    assert like_tiny.shell("tiny", "cat /jobs") == "-j1"


def test_a_failure_shows_the_end_of_the_log_and_where_the_rest_is(like_tiny):
    like_tiny.write("broken/file", "")
    like_tiny.extend("sources: {broken: {path: broken, builder: script, script: seq 1000 2000; false}}")
    error = like_tiny.envkiln("build", status=1).stderr
    assert "\n  2000\n" in error
    assert "\n  1000\n" not in error
    assert (like_tiny.path / error.rpartition("the whole log is ")[2].strip()).read_text().startswith("1000\n")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("sources: {x: {git: FORK, ref: main, builder: make, patches: [word.patch]}}", "word.patch does not apply"),
        (f"sources: {{x: {{git: FORK, ref: {'a' * 40}, builder: make}}}}", "has no commit aaaa"),
        ("sources: {x: {git: FORK, ref: mian, builder: make}}", "did you mean 'main'?"),
        ("sources: {x: {git: FORK, ref: main, builder: make, against: [sixx]}}", "did you mean 'six'?"),
        (
            "cuda: 11.3\nsm: [90]\nsources: {x: {git: FORK, ref: main, builder: make, cuda: true}}",
            "sm 90, which CUDA 11.3 can't compile for",
        ),
        (
            "cuda: 11.8\nsources: {x: {git: FORK, ref: main, builder: make, cuda: true, toolchain: {gcc: 12}}}",
            "only gcc 11 or older",
        ),
    ],
    ids=["patch", "commit", "branch", "against", "sm", "gcc"],
)
def test_bad_input_is_named_before_anything_is_compiled(like_tiny, tmp_path, keys, words):
    commit(tmp_path / "fork", {"Makefile": ""})
    like_tiny.write("word.patch", PATCH)
    like_tiny.extend(keys.replace("FORK", str(tmp_path / "fork")))
    error = like_tiny.envkiln("build", status=2).stderr
    assert words in error
    assert "from source" not in error


@pytest.mark.slow
def test_hwloc_builds_from_its_real_source_and_cmake_from_a_folder(like_tiny):
    like_tiny.write(
        "tool/main.c",
        '#include <hwloc.h>\n#include <stdio.h>\nint main() { printf("%x", hwloc_get_api_version() >> 16); }',
    )
    like_tiny.write(
        "tool/CMakeLists.txt",
        "project(tool C)\nadd_executable(tool main.c)\ntarget_link_libraries(tool hwloc)\ninstall(TARGETS tool)\n",
    )
    like_tiny.extend("""
        sources:
          hwloc: {debian: bookworm/hwloc, builder: autotools}
          tool: {path: tool, builder: cmake, against: [hwloc]}
    """)
    like_tiny.envkiln("build")
    assert like_tiny.shell("tiny", "lstopo-no-graphics --of console | grep -q 'PU L#0'; tool") == "2"
