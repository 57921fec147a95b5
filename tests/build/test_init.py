"""An image's command runs under an init, so that it stops on its stop signal although it is PID 1."""

import signal
import subprocess

import pytest

from envkiln.model.editions import editions
from envkiln.model.ordinary_system import INIT
from support.made_up import in_edition


@pytest.mark.parametrize(
    ("given", "started"),
    [
        (([], ["python", "app.py"]), ([], [INIT, "python", "app.py"])),
        (([], ["sh", "-c", "serve"]), ([], [INIT, "sh", "-c", "serve"])),
        ((["python"], ["app.py"]), ([INIT, "python"], ["app.py"])),
        (([INIT, "python"], ["app.py"]), ([INIT, "python"], ["app.py"])),
        (([], [INIT, "serve"]), ([], [INIT, "serve"])),
        (([], ["/bin/bash"]), ([], ["/bin/bash"])),
        (([], []), ([], [])),
        ((["/usr/bin/dumb-init", "--"], ["serve"]), (["/usr/bin/dumb-init", "--"], ["serve"])),
        ((["/init"], [INIT, "serve"]), (["/init"], ["serve"])),
    ],
)
def test_the_init_comes_once_before_what_the_runtime_starts(given, started):
    assert editions()[3].ordinary_system.with_init(*given) == started


def test_only_edition_3_has_it(made_up):
    def command():
        made_up.envkiln("build")
        project = made_up.project
        return project.images.last(project.cells()[0]).settings["Cmd"]

    made_up.extend("command: [serve, now]")
    assert command() == [INIT, "serve", "now"]
    in_edition(made_up, 2)
    assert command() == ["serve", "now"]


def test_a_command_that_handles_no_signal_stops_and_has_a_home(like_tiny):
    like_tiny.extend("""
        command: [sh, -c, 'echo $$ ~; exec sleep 600']
        user: "12345"
    """)
    like_tiny.envkiln("build")
    process = like_tiny.start("run", "tiny", stdout=subprocess.PIPE)
    pid, home = process.stdout.readline().split()
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    assert pid != "1" and home == "/tmp/envkiln-12345"
    code = ("--", INIT, "sh", "-c", "echo $$")
    assert like_tiny.envkiln("run", "tiny", "-eENVKILN_NO_INIT=1", *code).stdout == "1\n"
