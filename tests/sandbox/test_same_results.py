"""A command sees and leaves the same in each kind of sandbox. The kernel's own overlay is the reference."""

import os
import re
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from envkiln.base.archives.entry import FOLDER, file, link
from envkiln.base.archives.folder import read_changes, write_file, write_folder
from envkiln.base.owner_marks import marked_owner
from envkiln.base.platforms import PLATFORMS
from envkiln.sandbox.interface import Mount, Sandbox
from envkiln.sandbox.kernel.processes import descendants, status_fields
from envkiln.sandbox.translation import calls

PROGRAMS = Path(__file__).with_name("programs")
ENV = {"PATH": "/opt/conda/bin:/usr/sbin:/usr/bin", "PYTHONDONTWRITEBYTECODE": "1"}
TREE = {
    **{f"top/{name}": file(name.encode()) for name in ("a", "d/a", "d/b", "d/e/a", "closed/a")},
    "top/fixed": replace(file(b"fixed"), mode=0o444),
    "top/b": replace(file(b"theirs"), uid=7, gid=8),
    "top/closed": replace(FOLDER, mode=0o555),
    "top/empty": FOLDER,
    "top/to-d": link("d"),
    "top/to-a": link("/top/d/a"),
    "top/dangling": link("other"),
    "tmp": FOLDER,
}
TWO_PATHS = re.compile(r"(rename|link) |symlink \S+/ ")
SCRIPTS = {
    "who and where": "id -u; id -g; hostname; uname -n; cat /proc/sys/kernel/hostname /etc/hosts; pwd; umask; env",
    "a program's own path": "readlink /proc/self/exe; sh -c 'cat /proc/$$/comm; tr \"\\0\" , </proc/$$/cmdline'",
    "its libraries": "grep -o '/usr/.*libc.*' /proc/self/maps | uniq",
    "scripts": """
        printf '#!/bin/sh -u \\necho "$0 $*"; cat /proc/$$/comm' >/first; printf '#!/first  one word\\n' >/second
        echo 'echo no first line' >/third; printf '#!/nowhere\\n' >/fourth; chmod +x /first /second /third /fourth
        cd /; ./second a 'b c' ''; /third; /fourth; /etc/passwd; /etc; /nothing; echo $?""",
    "a program that changes": "cp /bin/true /p; /p; echo $?; cat /bin/false >/p; /p; echo $?; rm /p; /p",
    "starting from a thread": """python -c 'import os, threading
threading.Thread(target=os.execv, args=("/bin/echo", ["echo", "from a thread"])).start(); threading.Event().wait()'""",
    "starting an open file": """python -c 'import os; os.execve(os.open("/bin/echo", 0), ["echo", "opened"], {})'""",
    "streams and pipes": """
        echo a >/dev/stdout; cat <(echo b); mkfifo /tmp/f; echo c >/tmp/f & cat /tmp/f; wait
        echo d | cat /dev/stdin; head -c2 /dev/zero | wc -c; yes | head -1""",
    "walking a tree that changes": "chmod -R go-r /usr/share/doc/apt; rm -r /usr/share/doc/bash /etc/apt; ls /etc/apt",
    "moving the image's folders": "mv /etc/apt /moved; mkdir /etc/apt; mv /moved /usr; ls /usr/moved",
    "root ignores modes": """
        mkdir -p /x/y; echo a >/x/y/f; chmod 0 /x/y/f /x/y /x; echo b >>/x/y/f; cat /x/y/f; stat -c %a /x/y/f /x""",
    "archives": "tar -C /etc -cf /tmp/a.tar apt alternatives; mkdir /u; tar -C /u -xpf /tmp/a.tar; cp -a /u /v",
    "accounts": "useradd -m worker; groupadd extra; usermod -aG extra worker; id worker; stat -c %U /home/worker",
    "a file with no name": """python -c 'import os
f = os.open("/etc", os.O_TMPFILE | os.O_WRONLY, 0o640); os.write(f, b"a"); os.fchmod(f, 0o600)
os.link(f"/proc/self/fd/{f}", "/etc/named", src_dir_fd=f, follow_symlinks=True)'""",
    "processes that talk": """python -c 'import multiprocessing as m, os, pty, socket
with m.Manager() as manager, m.get_context("forkserver").Pool(1) as pool:
    print(manager.list([1])[0], pool.map(abs, [-2]))
server = socket.create_server(("", 0)); client = socket.create_connection(("localhost", server.getsockname()[1]))
client.send(b"tcp"); print(server.accept()[0].recv(9), os.isatty(pty.openpty()[1]))
a, b = socket.socketpair(type=socket.SOCK_DGRAM); a.send(b"1"); a.send(b"2"); print(b.recv(9))'""",
    "changing an open file of the image": """
        chown --from=0 7:8 /usr/bin/chsh; stat -c '%u %a' /usr/bin/chsh
        python -c 'import os; f = os.open("/etc/issue", 0); os.fchmod(f, 0o600); os.utime(f, (1, 1))
print(os.fstat(f)[0::8]); os.rename("/etc/issue", "/etc/moved"); open("/etc/issue", "w")'""",
    "a working folder that was replaced": "cd /etc/skel; rm -r /etc/skel; mkdir /etc/skel; touch a; echo $?",
    "a closed folder's mode, set through itself": """mkdir -p /d/e; chmod 600 /d
        python -c 'import os; os.chmod("/d/e/..", 0o755)'; stat -c %a /d""",
    "a pipe that nobody opens": """
        mkfifo /tmp/f; timeout 0.2 cat /tmp/f; sleep 0.2; echo x >/tmp/f & sleep 0.2; timeout 20 cat /tmp/f
        python -c 'import signal, sys; signal.signal(14, lambda *_: sys.exit("rang")); signal.setitimer(0, 0.1)
open("/tmp/f")'""",
    "a terminal of its own": "script -qec 'echo hi >/dev/tty' /dev/null; echo >/dev/tty",
    "a socket's options": """python -c 'import select, socket as s
server, poll = s.socket(), select.epoll(); server.setsockopt(s.SOL_SOCKET, s.SO_REUSEPORT, 1); poll.register(server)
server.bind(("127.0.0.1", 0)); server.listen(); client = s.create_connection(server.getsockname())
print(len(poll.poll(20)), server.getsockopt(s.SOL_SOCKET, s.SO_REUSEPORT))
print(server.getsockname() == server.accept()[0].getsockname() == client.getpeername())'""",
    "deep folders": """python -c 'import os
for _ in range(600): os.mkdir("a"); os.chdir("a")'; rm -r /a; mkdir /done""",
    "signals": "sleep 99 & kill $!; wait $!; echo $?; trap 'echo caught' USR1; kill -USR1 $$; kill -KILL $$",
}


def results(kinds, root, command, folder, **settings):
    found = {}
    for name, kind in kinds.items():
        for made in (changes := folder / name / "changes", tmp := folder / name / "tmp"):
            made.mkdir(parents=True)
        mounts = [Mount(tmp, "/tmp"), *settings.get("mounts", ())]
        sandbox = Sandbox(
            kind, root, **{"env": ENV, "building": True, **settings, "mounts": mounts, "changes": changes}
        )
        status, stdout, stderr = sandbox.capture(command)
        tree = {
            path: (one.kind, one.mode, one.target or one.read(), one.kind != "link" and marked_owner(changes / path))
            for path, one in read_changes(changes).items()
        }
        found[name] = (stdout + stderr).splitlines(), status, tree, sandbox.link_owners
    return found["landlock"], found["namespaces"]


def state_of(root):
    paths = [root.path / name for name in ("usr/bin/chsh", "etc/issue", "etc/passwd", "etc/skel")]
    return [(path.stat().st_mode, path.stat().st_mtime, marked_owner(path)) for path in paths]


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_scripts(kinds, tiny_root, tmp_path, script):
    before = state_of(tiny_root)
    ours, reference = results(kinds, tiny_root.path, ["bash", "-c", script], tmp_path, shows_owners=True)
    assert state_of(tiny_root) == before
    assert reference[0] or len(reference[2]) > 2, "the script did nothing"
    assert ours == reference


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 150))])
def test_random_calls(kinds, tiny_root, tmp_path, seed):
    links = {path: entry for path, entry in tiny_root.tree.items() if entry.kind == "link" and "/" not in path}
    write_folder(root := tmp_path / "root", TREE | links, lambda *one: write_file(*one, marked=True), marked=True)
    os.link(root / "top/a", root / "top/hard")
    lent = [*(Mount(tiny_root.path / name, f"/{name}", "ro-bind") for name in ("usr", "opt")), Mount(PROGRAMS, "/p")]
    command = ["python", "-IS", "/p/random_calls.py", str(seed), "400"]
    user = 7 * (seed % 3 == 2)
    settings = {"mounts": lent, "workdir": "/top", "shows_owners": seed % 3 > 0, "uid": user, "gid": user}
    ours, reference = results(kinds, root, command, tmp_path, **settings)
    assert (len(reference[0]), reference[1]) == (400, 0)
    # Where a call is wrong in two ways, the kinds may name different ones.
    shown = [
        [re.sub(r" E[A-Z]+ " if TWO_PATHS.match(line) else r" E(?!EXIST)[A-Z]+ ", " fails ", line) for line in one[0]]
        for one in (ours, reference)
    ]
    assert next((pair for pair in zip(*shown, strict=True) if pair[0] != pair[1]), None) is None
    assert ours[1:] == reference[1:]
    assert {path: entry.mode for path, entry in read_changes(root).items() if path in TREE} == {
        path: entry.mode for path, entry in TREE.items()
    }
    assert [marked_owner(root / path) for path in ("top/a", "top/b", "top/d")] == [(0, 0), (7, 8), (0, 0)]


def test_a_child_that_ends_interrupts_no_call(kind, tiny_root):
    script = "for n in $(seq 150); do : & : & [ -f /etc/passwd -a -d /etc -a -d /usr -a -d /opt ] || echo missed; done"
    assert Sandbox(kind, tiny_root.path, ENV, shows_owners=True).capture(["sh", "-c", script]) == (0, "", "")


@pytest.mark.parametrize("ending", ["exit", "sleep 99"])
def test_nothing_outlives_the_command(kind, tiny_root, ending):
    script = f"setsid sh -c 'sleep 99 & echo started; wait' & read; {ending}"
    sandbox = Sandbox(kind, tiny_root.path, ENV, building=True)
    with sandbox.started(["bash", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        assert running.process.stdout.readline() == b"started\n"
        started = descendants(running.process.pid)
        running.process.stdin.close()
        assert ending != "exit" or running.wait(None) is not None
    assert len(started) >= 3
    while any(status_fields(pid)[:1] not in ([], [b"Z"]) for pid in started):
        time.sleep(0.01)


@pytest.mark.needs("scmp_sys_resolver")
@pytest.mark.parametrize("machine", [platform.machine for platform in PLATFORMS.values()])
def test_the_numbers_of_calls_are_those_of_libseccomp(machine):
    tables = (
        calls.TRANSLATED,
        calls.TRUE_FOR_ROOT,
        calls.FORBIDDEN,
        calls.MISSING,
        calls.NEW_AND_HARMLESS,
        calls.OTHERS,
    )
    ours = {name: getattr(row, machine) for table in tables for name, row in table.items()}
    resolver = [shutil.which("scmp_sys_resolver"), "-a", machine]
    theirs = {name: int(subprocess.check_output([*resolver, name])) for name in ours}
    assert ours == {name: number if number >= 0 else None for name, number in theirs.items()}
