"""`envkiln test` beyond a package's top module, and what any uid finds in an image."""

import os
import pty
import re

import pytest

from envkiln.image.layout import Layout
from envkiln.image.oci import Image

SITE = "/opt/conda/lib/python3.12/site-packages"
MISMATCH = "raise TypeError('Descriptors cannot be created directly.')"
PACKAGES = {
    "sound": {
        "extra.py": "import not_installed",
        "script.py": "import sys; sys.exit(1)",
        "abort.py": "import os; os.abort()",
        "contrib/old.py": "from six import renamed",
    },
    "writer": {"deeper/__init__.py": "", "deeper/event.py": MISMATCH},
    "tool": {},
    "gone": {"__init__.py": "import not_installed", "part.py": ""},
    "lazy": {"core.py": "import jit"},
    "jit": {"__init__.py": "from six import renamed"},
}
SIDE_COMMANDS = {"sound-cli": "tool", "sound.cmd": "serve", "sound-env.sh": "sourced"}


@pytest.fixture(scope="module")
def several(tiny, tmp_path_factory):
    """With no records of ours, so that it is anyone's image."""
    workspace = tiny.copy_to(tmp_path_factory.mktemp("several"))
    for name, modules in PACKAGES.items():
        files = {f"{name}/{path}": text for path, text in {"__init__.py": "", **modules}.items()}
        in_bin = [name, *(SIDE_COMMANDS if name == "sound" else ())]
        record = "".join(f"{path},,\n" for path in (*files, *(f"../../../bin/{one}" for one in in_bin)))
        info = f"{name}-1.dist-info"
        for path, text in {
            **files,
            f"{info}/METADATA": f"Name: {name}\nVersion: 1\nRequires-Dist: {'jit' if name == 'lazy' else 'six'}\n",
            f"{info}/RECORD": record,
        }.items():
            workspace.write(f"site/{path}", text)
    workspace.write("tool", "#!/opt/conda/bin/python\nfrom os import renamed\n").chmod(0o755)
    workspace.write("fine", "#!/opt/conda/bin/python\nimport argparse\nargparse.ArgumentParser().parse_args()\n").chmod(
        0o755
    )
    workspace.write("serve", "#!/opt/gone/python\n").chmod(0o755)
    commands = {f"/opt/conda/bin/{name}": "tool" if name == "tool" else "fine" for name in PACKAGES}
    workspace.write("sourced", "export A=1\n").chmod(0o755)
    commands |= {f"/opt/conda/bin/{name}": file for name, file in SIDE_COMMANDS.items()}
    workspace.extend(f"files: {commands | {SITE: 'site', '/serve': 'serve'}}\ncommand: [/serve]")
    workspace.envkiln("build")
    image = workspace.project.images.current(workspace.project.cell("tiny"))
    rootfs = {"type": "layers", "diff_ids": [layer.diff_id for layer in image.layers[:-1]]}
    Layout(workspace.path / "foreign").put("any", Image({**image.config, "rootfs": rootfs}, image.layers[:-1]))
    return workspace


def test_anyones_image_is_tried_in_depth_and_the_optional_is_told_from_the_broken(several):
    several.matrix.rename(aside := several.matrix.with_suffix(".aside"))
    results = {result["name"]: result for result in several.json("test", "oci:foreign", status=1)}
    aside.rename(several.matrix)
    failed = {name: result["message"] for name, result in results.items() if result["status"] == "failed"}
    assert failed.keys() == {
        "its command starts",
        "the parts of writer",
        "the parts of tool",
        "the parts of lazy",
        "gone",
    }
    assert results["the parts of gone"]["status"] == "not checked"
    assert re.match(r"broken: lazy.core: ImportError.*\nfix: jit 1 and six \S+ don't fit", failed["the parts of lazy"])
    sound = results["the parts of sound"]["message"]
    assert "stale: sound.contrib.old" in sound and "optional: sound-cli" in sound
    assert "sound.cmd" not in sound and "sound-env.sh" not in sound
    assert failed["the parts of writer"].startswith("broken: writer.deeper.event: TypeError")
    assert "renamed" in failed["the parts of tool"]
    assert "optional: sound.extra: ModuleNotFoundError" in results["the parts of sound"]["message"]
    assert results["sound"]["status"] == "passed"


def python(workspace, code, *flags):
    return workspace.envkiln("run", "tiny", *flags, "--", "python", "-c", code).stdout.strip()


def test_a_uid_with_no_home_gets_a_private_one_and_a_writable_home_wins(tiny, tmp_path):
    code = "import os; os.mkdir(c := os.path.expanduser('~/.cache')); print(c, oct(os.stat(c + '/..').st_mode))"
    assert python(tiny, code, "--user", "12345") == "/tmp/envkiln-12345/.cache 0o40700"
    assert python(tiny, code, "--user", "12345", "-eHOME=/h", "--mount", f"{tmp_path}:/h").startswith("/h/.cache ")


def test_a_folder_of_that_name_that_others_can_use_is_passed_over(tiny, tmp_path):
    (tmp_path / "envkiln-12345").mkdir(0o755)
    home = python(tiny, "import os; print(os.environ['HOME'])", "--user", "12345", "--mount", f"{tmp_path}:/tmp")
    assert home.startswith("/tmp/envkiln-12345-")


def test_a_read_only_home_stays_in_sight(tiny, tmp_path):
    code = "import os; print(os.environ['HOME'], os.environ['XDG_CACHE_HOME'])"
    said = python(tiny, code, "--user", "12345", "-eHOME=/h", "--mount", f"{tmp_path}:/h:ro")
    assert said == "/h /tmp/envkiln-12345/.cache"


def test_the_hosts_packages_stay_out_and_pip_install_user_works(tiny, repository, tmp_path):
    (theirs := tmp_path / "home/.local/lib/python3.12/site-packages").mkdir(parents=True)
    (theirs / "six.py").write_text("")
    (theirs / "early.pth").write_text("import six")
    wheel = repository.wheel("mine")
    flags = ("--user", "12345", "-eHOME=/h", "--mount", f"{tmp_path}/home:/h", "--mount", f"{wheel.parent}:/w")
    script = (
        f"pip install -q --user --no-index /w/{wheel.name}; python -c 'import mine, six; six.PY3; print(mine.__file__)'"
    )
    assert tiny.shell("tiny", script, *flags).startswith("/h/.local/envkiln/")
    assert tiny.shell("tiny", script, *flags, "-ePYTHONUSERBASE=/h/base").startswith("/h/base/")
    named = "-ePYTHONPATH=/h/.local/lib/python3.12/site-packages"
    assert python(tiny, "import json, six; print(six.__file__)", *flags, named).startswith("/h/.local/lib/")


def test_python_starts_with_condas_libstdcxx(like_tiny):
    like_tiny.extend("conda: [libstdcxx]")
    like_tiny.envkiln("build")
    assert "/opt/conda/lib/libstdc++" in python(like_tiny, "print(open('/proc/self/maps').read())")


def test_run_takes_variables_and_a_working_folder(tiny):
    done = tiny.envkiln(
        "run", "tiny", "-eA=1 $B", "-eOWN", "-w/opt", "--", "bash", "-c", "echo $A $OWN $PWD", env={"OWN": "2"}
    )
    assert done.stdout == "1 $B 2 /opt\n"


def test_the_shell_is_interactive_and_survives_ctrl_c(tiny):
    def until(text):
        said = b""
        while text not in said:
            said += os.read(terminal, 1024)
        return said

    terminal, inner = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
    # Tests that a script runs in the background ignore Ctrl-C, and their children would too.
    under = ["env", "--default-signal=INT", "setsid", "--ctty", "--wait"]
    process = tiny.start("run", "tiny", "--shell", under=under, **streams)
    os.close(inner)
    assert b"job control" not in until(b"# ")
    os.write(terminal, b"python -c 'import time; print(6 * 7); time.sleep(99)'\n")
    until(b"42")
    os.write(terminal, b"\x03")
    until(b"KeyboardInterrupt")
    os.write(terminal, b"exit 7\n")
    assert process.wait() == 7
