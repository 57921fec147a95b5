"""An edit of the user's code changes one small layer, and repeats only the steps that read it."""

import os
import random
import subprocess
import time
from pathlib import Path
from sysconfig import get_config_var

import pytest

from envkiln.base.file_memory import FileMemory
from support.made_up import files_of, in_edition, put_shell_base


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def module(number):
    return "".join(f"N{line} = {random.Random(f'{number} {line}').random()}\n" for line in range(300))


def build(workspace, **options):
    (built,) = workspace.json("build", **options)
    return built


def new_layers(before, after):
    held = {layer["digest"] for layer in before["layers"]}
    return [layer for layer in after["layers"] if layer["digest"] not in held]


def made(built):
    return [layer["holds"] for layer in built["layers"] if not layer["reused"]]


def test_an_edit_beside_weights_and_data_changes_one_small_layer_on_top(with_shell):
    with_shell.write("app/weights.bin", noise(9_000_000))
    with_shell.write("app/table.parquet", noise(900_000, 1))
    with_shell.write("app/picture.png", noise(90_000, 2))
    for number in range(60):
        with_shell.write(f"app/pkg/m{number}.py", module(number))
    with_shell.extend("files: {/app: {from: app, owner: '1000:1000'}}")
    before = build(with_shell)
    with_shell.write("app/pkg/m7.py", module(7) + "EDITED = 1\n")
    after = build(with_shell)
    (new,) = new_layers(before, after)
    order = [layer["holds"] for layer in after["layers"]]
    assert made(after) == [new["holds"]] and new["size"] < 60_000
    assert order.index("files: weights.bin") < order.index("files: data") < order.index(new["holds"])
    script = "[ -O /app -a -O /app/pkg -a -O /app/weights.bin ]; find /app -type f; cat /app/pkg/m7.py"
    said = with_shell.shell("fake", script, "--user", "1000")
    assert said.count("/app/") == 63 and said.endswith("EDITED = 1")


@pytest.mark.needs("strace")
def test_an_unchanged_file_is_not_opened_again(made_up, tmp_path):
    made_up.write("app/weights.bin", noise(9_000_000))
    made_up.write("app/main.py", "one")
    made_up.extend("files: {/app: app}")
    time.sleep(0.05)
    build(made_up)
    made_up.write("app/main.py", "two")
    build(made_up, under=["strace", "-f", "-e", "trace=open,openat", "-o", str(tmp_path / "opened")])
    opened = (tmp_path / "opened").read_text()
    assert "app/main.py" in opened and "weights.bin" not in opened


def test_an_edit_that_keeps_the_size_and_the_date_is_seen(made_up):
    path = made_up.write("app/main.py", "one")
    made_up.extend("files: {/app: app}")
    time.sleep(0.05)
    build(made_up)
    status = path.stat()
    path.write_text("two")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    build(made_up)
    assert files_of(made_up)["app/main.py"] == "two"


def test_a_file_that_was_just_written_is_not_taken_as_known(tmp_path):
    """A second write within the same tick of the clock would leave its dates as they are."""
    (path := tmp_path / "file").write_text("one")
    known, answers = FileMemory(), iter("abc")
    assert [known.answer(str(path), "?", lambda: next(answers)) for _ in "12"] == ["a", "b"]


def test_more_large_files_than_layers_share_them(made_up):
    for number in range(18):
        made_up.write(f"shards/{number:02}.bin", bytes([number]) * 8_000_000)
    made_up.extend("files: {/shards: shards}")
    assert sum(layer["holds"].startswith("files") for layer in build(made_up)["layers"]) == 16
    image = made_up.project.images.last(made_up.project.cells()[0])
    names = b"".join(subprocess.check_output(["tar", "-tf", layer.path]) for layer in image.layers).split()
    assert sorted(name for name in names if name.endswith(b".bin")) == [b"shards/%02d.bin" % n for n in range(18)]


def test_files_keep_the_systems_links_and_folders_in_every_layer(with_shell):
    with_shell.write("tool", noise(9_000_000))
    with_shell.extend("accounts: {me: {uid: 1000, home: /home/me}}\nfiles: {/bin/tool: tool, /home/me/tool: tool}")
    build(with_shell)
    with_shell.shell("fake", "[ -L /bin -a -s /usr/bin/tool -a -O /home/me -a ! -O /home/me/tool ]", "--user", "me")


STEPS = """
files: {/app: app}
run:
  - {script: 'echo /app/* >/first; echo made >/app/late; : >/app/ours', reads: [/app/list.txt]}
"""


def test_a_step_sees_and_depends_on_only_what_it_reads(with_shell):
    for name in ("list.txt", "main.py", "late"):
        with_shell.write(f"app/{name}", name)
    with_shell.extend(STEPS)
    build(with_shell)
    assert with_shell.shell("fake", "cat /first /app/late; : </app/ours").split() == ["/app/list.txt", "late"]
    with_shell.write("app/main.py", "edited")
    assert made(build(with_shell)) == ["files"]
    with_shell.write("app/list.txt", "edited")
    assert "run step 1" in made(build(with_shell))


def test_a_later_step_sees_the_rest_and_files_keep_the_owner_that_a_step_gave(like_tiny):
    like_tiny.write("app/a", "a")
    like_tiny.write("app/sub/b", "b")
    like_tiny.extend("""
        files: {/app: app}
        run:
          - {script: 'chown -R 7:7 /app; test ! -e /app/sub', reads: /app/a}
          - cat /app/a /app/sub/b >/both
    """)
    build(like_tiny)
    assert like_tiny.shell("tiny", "stat -c %u /app /app/a /app/sub; cat /both").split() == ["7", "7", "0", "ab"]


def test_reading_what_is_not_there_is_named_with_its_line(with_shell):
    with_shell.write("app/list.txt", "")
    with_shell.extend(STEPS.replace("/app/list.txt", "/app/lsit.txt"))
    said = with_shell.envkiln("build", status=2).stderr
    assert "matrix.yaml:9" in said and "/app/lsit.txt" in said and "/app/list.txt" in said


def test_a_step_that_misses_a_file_is_told_of_reads(with_shell):
    with_shell.write("app/main.py", "")
    with_shell.extend("files: {/app: app}\nrun: [{script: cat /app/main.py, reads: []}]")
    assert "`reads`" in with_shell.envkiln("build", status=1).stderr


def test_an_earlier_edition_refuses_what_it_would_ignore(with_shell):
    with_shell.extend("run: [{script: ':', reads: []}]")
    in_edition(with_shell, 2)
    assert "lock --upgrade" in with_shell.envkiln("build", status=2).stderr
    with_shell.envkiln("lock", "--upgrade")
    build(with_shell)


def test_live_shows_edits_and_deletions_and_what_the_build_made(with_shell):
    for name in ("main.sh", "old.sh", "lib/util.sh"):
        with_shell.write(f"app/{name}", "echo built")
    with_shell.extend("files: {/app: app, /app/motd: {text: hello}}\nrun: [echo compiled >/app/lib/out]")
    build(with_shell)
    with_shell.write("app/lib/util.sh", "echo edited")
    with_shell.write("app/new.sh", "")
    with_shell.matrix.with_name("app").joinpath("old.sh").unlink()
    before = with_shell.files()
    ran = with_shell.envkiln("run", "fake", "--live", "--", "bash", "-c", "cd /app; . lib/util.sh; cat lib/out; echo *")
    assert ran.stdout.split() == ["edited", "compiled", "lib", "main.sh", "motd", "new.sh"]
    assert "earlier image" not in ran.stderr and with_shell.files() == before
    with_shell.extend("env: {A: b}")
    assert "earlier image" in with_shell.envkiln("run", "fake", "--live", "--", "bash", "-c", ":").stderr


def test_live_writes_reach_the_working_tree(with_shell):
    folder = with_shell.write("app/main.sh", "").parent
    with_shell.extend("files: {/app: app}\nuser: '1000'")
    build(with_shell)
    with_shell.shell("fake", "echo result >/app/result", "--live")
    assert (folder / "result").read_text() == "result\n"


def test_weights_that_were_packed_again_are_not_read_at_each_later_build(with_shell):
    with_shell.write("weights.bin", noise(9_000_000))
    with_shell.extend("files: {/weights.bin: weights.bin}")
    before = build(with_shell)
    with_shell.extend("accounts: {me: {uid: 1000, home: /home/me}}")
    after = build(with_shell)
    assert "files: weights.bin" in made(after) and max(layer["size"] for layer in new_layers(before, after)) < 99_000
    (cell,) = (project := with_shell.project).cells()
    (built,) = project.build([cell])
    assert all(layer.path.samefile(project.layout.blob(layer.digest)) for layer in built.image.layers[1:])


def test_live_keeps_the_files_that_resolve_names(with_shell):
    with_shell.write("root/etc/tool.conf", "built")
    with_shell.extend("files: {/: root}")
    build(with_shell)
    with_shell.write("root/etc/tool.conf", "edited ")
    assert with_shell.shell("fake", "cat /etc/tool.conf /etc/hosts", "--live").startswith("edited 127.0.0.1")


def test_a_download_wins_over_a_folders_file_and_is_never_hidden(made_up, repository):
    (repository.folder / "model.bin").write_text("weights")
    pointer = made_up.write("app/data/model.bin", "a pointer of Git LFS")
    made_up.extend(f"files: {{/app: app, /app/data/: {{url: '{repository.url}/model.bin'}}}}")
    build(made_up)
    assert files_of(made_up)["app/data/model.bin"] == "weights"
    pointer.unlink()
    pointer.parent.rmdir()
    pointer.parent.symlink_to("/mnt/data")
    said = made_up.envkiln("build", status=2).stderr
    assert "a file or link at /app/data" in said and "matrix.yaml:7" in said


def test_a_patched_module_of_the_same_size_runs_and_a_linked_library_is_found(tiny, like_tiny):
    """Every file has one date, so only the size could tell Python that its bytecode is out of date."""
    modules = "/opt/conda/lib/python3.12"
    original = tiny.envkiln("run", "tiny", "--", "cat", f"{modules}/string.py").stdout
    like_tiny.write("string.py", original.replace("'01234567'", "'patched!'"))
    like_tiny.write("vendor/v1/libz.so.1", (Path("/usr/lib") / get_config_var("MULTIARCH") / "libz.so.1").read_bytes())
    like_tiny.extend(f"""
        files:
          {modules}/string.py: string.py
          /opt/vendor: vendor
          /opt/vendor/current: {{link: v1}}
          /usr/local/lib/libz.so.1: {{link: /opt/vendor/current/libz.so.1}}
        run: ['cd {modules}/site-packages; chown -R 7 six.py __pycache__; sed -i s/Benjamin/Xxxxxxxx/ six.py']
    """)
    build(like_tiny)
    script = "python -c 'import six, string; print(string.octdigits, six.__author__)'; /sbin/ldconfig -p"
    said = like_tiny.shell("tiny", f"{script}; stat -c %u {modules}/site-packages/__pycache__")
    assert said.startswith("patched! Xxxxxxxx") and "/usr/local/lib/libz.so.1" in said and said.endswith("\n7")


def test_the_audit_names_a_patch_that_an_earlier_edition_loses(made_up, bwrap):
    modules = "usr/lib/python3.12"
    names = ("same.py", "longer.py", "__pycache__/same.cpython-312.pyc", "__pycache__/longer.cpython-312.pyc")
    put_shell_base(made_up, bwrap, **{f"{modules}/{name}": "one\n" for name in names})
    made_up.extend(f"run: ['cd /{modules}; echo two >same.py; echo three >longer.py']")

    def lost():
        build(made_up)
        ((_, _, audit),) = made_up.project.audit(["fake"])
        return [(one.path, one.others) for one in audit.findings if one.id == "lost-patch"]

    in_edition(made_up, 2)
    assert lost() == [(f"/{modules}/same.py", ())]
    made_up.envkiln("lock", "--upgrade")
    assert lost() == []
