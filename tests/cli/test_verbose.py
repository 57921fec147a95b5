import base64
from urllib.parse import quote

import click

from envkiln.cli import main
from envkiln.image.unpacked import image_root

SECRET = "hunter2/+x"


def leaves(group, path=()):
    for name in group.list_commands(click.Context(group)):
        yield (*path, name), (command := group.get_command(click.Context(group), name))
        if isinstance(command, click.Group):
            yield from leaves(command, (*path, name))


def test_every_command_takes_it():
    lacking = [path for path, command in leaves(main) if not any("-v" in option.opts for option in command.params)]
    assert lacking == []


def test_it_logs_decisions_downloads_and_subprocesses_and_leaves_stdout_alone(made_up, repository):
    repository.wheel("six")
    made_up.extend("pip: [six]")
    done = made_up.envkiln("build", "-v")
    for words in ("is missing", "must be made", f"download {repository.url}/simple/six/six-1.0", "uv pip compile"):
        assert words in done.stderr
    assert "debug" not in done.stdout
    # A build that starts just as the matrix is saved leaves no receipt.
    made_up.envkiln("build")
    assert "its result stands" in made_up.envkiln("-v", "build").stderr
    assert "debug" not in made_up.envkiln("build", "--frozen", "fake").stderr
    audited = made_up.envkiln("audit", "-v")
    assert "read the layer" in audited.stderr and "-v shows notes" not in audited.stdout


def test_credentials_reach_neither_the_log_nor_the_lock_nor_the_image(made_up, repository):
    repository.wheel("private")
    (repository.folder / "s3cr3t-path").symlink_to(".")
    address = repository.url.replace("//", "//me:${PASSWORD}@") + "/${IN_PATH}"
    made_up.env |= {"PASSWORD": quote(SECRET, safe=""), "IN_PATH": "s3cr3t-path"}
    made_up.extend(f"pip: [private]\nindexes: ['{address}/simple']\nchannels: ['{address}/channel']")
    printed = made_up.envkiln("build", "-v").stderr
    assert "/${IN_PATH}/simple" in printed
    made_up.edit("[private]", "[private==2]")
    printed += made_up.envkiln("lock", "-v", status=2).stderr
    project = made_up.project
    tree = image_root(project.images.last(project.cell("fake")), project.cache, project.reporter).tree
    written = printed + made_up.lock_file.read_text() + "".join(entry.read().decode() for entry in tree.values())
    forms = ("hunter2", "s3cr3t", base64.b64encode(f"me:{SECRET}".encode()).decode())
    assert [form for form in forms if form in written] == []
