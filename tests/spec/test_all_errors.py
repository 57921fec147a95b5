"""One run reports all of a file's mistakes: in line order, each once, and without their consequences."""

import pickle
import re

import pytest

from envkiln import InputError
from envkiln.judge.audit.policy import read_policy
from envkiln.judge.scan.policy import scan_policy
from envkiln.ship.cloud.machine.machine import read_machines

VALID = "environments: {a: {python: 3.12}}\n"


def reported(workspace, *words):
    """Return the file and line of each error that a command prints, and the whole output."""
    text = workspace.envkiln(*words or ["list"], status=2).stderr
    found = re.findall(r"^environments/(\S+?:\d+):\d+: .*\nhint: \S", text, re.MULTILINE)
    assert len(found) == text.count("\nhint: ")
    return found, text


def marked(workspace, name, text):
    """Write a file, and return the positions of the lines that end in `# wrong`."""
    lines = workspace.write(name, text).read_text().splitlines()
    return [f"{name}:{number}" for number, line in enumerate(lines, 1) if line.endswith("# wrong")]


MATRICES = {
    "one environment": """
        environments:
          a:
            python: [3.11, 3.12]
            pip:
              - numpy=2  # wrong
              - six
              - -r absent.txt  # wrong
            conad: [numpy]  # wrong
            features: [horovd]  # wrong
            cuda: [null, eleven]  # wrong
            bytecode: maybe  # wrong
            files:
              /a: absent  # wrong
            colour: red  # wrong
    """,
    "only the meaning is wrong": """
        environments:
          a:
            python: 3.12
            files: {/a: absent}  # wrong
            features:
              - nothing  # wrong
              - horovod: {verison: 1}  # wrong
            pip: [numpy=2]  # wrong
          b: {cuda: 12.4}  # wrong
          c:
            python: 3.12
            pip: [--frobnicate]  # wrong
            sources:
              x: {git: somewhere}  # wrong
          d: {extends: e}  # wrong
    """,
    "shared by many cells": """
        x-shared: &shared
          conad: [numpy]  # wrong
        defaults:
          python: [3.10, 3.11, 3.12]
          pip: [numpy=2]  # wrong
        environments:
          a: {<<: *shared}
          b: {<<: *shared}
          c: {cuda: [none, 12.4]}
          d: {extends: c}
    """,
    "no consequences": """
        environments:
          a: {pyhton: 3.12}  # wrong
          b: {python: 3.12, pytorch: two, features: [horovod]}  # wrong
          c: {python: 3.12, base: [image], base_python: true}  # wrong
          d: {python: 3.12, sources: {x: {git: somewhere, reff: main}}}  # wrong
          e: {python: 3.12, run: [{scirpt: ls}]}  # wrong
          F: {python: 3.12}  # wrong
          g: {extends: F}
          h: {extends: a}
          i: {python: 3.12, accounts: {me: {uid: 1000, hoem: /home/me}}}  # wrong
    """,
    "misspelled defaults": """
        default: {python: 3.12}  # wrong
        environments:
          a: {}
          b: {pip: [numpy=2]}  # wrong
    """,
    "misspelled environments": """
        defaults: {python: three}  # wrong
        enviroments: {}  # wrong
    """,
    "duplicate keys": """
        environments:
          a:
            apt: [htop]
            apt: [git]  # wrong
            slim: 2  # wrong
          a: {python: 3.12}  # wrong
    """,
    "a cycle": """
        environments:
          a: {extends: b}  # wrong
          b: {extends: a}
          c: {extends: b}
          d: {python: 3.12, when: [{if: {cudda: none}, apt: [git]}]}  # wrong
    """,
    "paths that are awaited": """
        environments:
          a: {python: 3.12, awaits: [later], files: {/a: later}}
          b: {python: 3.12, slim: 2}  # wrong
    """,
}


@pytest.mark.parametrize("text", MATRICES.values(), ids=MATRICES)
def test_a_matrix(workspace, text):
    wrong = marked(workspace, "matrix.yaml", text)
    assert reported(workspace)[0] == wrong


def test_a_feature_file(workspace):
    workspace.write("matrix.yaml", "environments: {a: {python: [3.11, 3.12], features: [own]}}")
    text = """
        pip: [numpy=2]  # wrong
        conad: [numpy]  # wrong
        apt: ["${{ nothing }}"]  # wrong
        features: [horovd]  # wrong
        files: {/a: absent}  # wrong
        run: ["echo ${{ python }}"]  # wrong
        when:
          - {if: {cuda: 11}, files: {/b: absent}}
    """
    wrong = marked(workspace, "features/own.yaml", text)
    assert reported(workspace)[0] == wrong


REQUIREMENTS = "numpy=2  # wrong\nsix\n-r absent.txt  # wrong\n--frobnicate  # wrong\ntqdm >>4  # wrong\n"
ENVIRONMENT = """
    dependencies:
      - numpy: 2  # wrong
      - scipy[extra]  # wrong
      - pip:
          - six=1  # wrong
"""


@pytest.mark.parametrize(
    ("keys", "name", "text"),
    [
        ("pip: [-r requirements.txt]", "requirements.txt", REQUIREMENTS),
        ("from: requirements.txt", "requirements.txt", REQUIREMENTS),
        ("from: environment.yml", "environment.yml", ENVIRONMENT),
    ],
)
def test_a_file_of_packages(workspace, keys, name, text):
    workspace.write("matrix.yaml", f"defaults: {{python: 3.12}}\nenvironments: {{a: {{{keys}}}, b: {{{keys}}}}}")
    wrong = marked(workspace, name, text)
    assert reported(workspace)[0] == wrong


def test_a_fleet(workspace):
    workspace.write("matrix.yaml", VALID)
    text = """
        nodes:
          a: {gpu: A100}  # wrong
          b: {gpu: A100, drivr: 535}  # wrong
          c: {gpu: MI300X, driver: 6.2}  # wrong
          d:
            gpu: Z900  # wrong
            driver: new  # wrong
            runtime: rkt  # wrong
    """
    wrong = marked(workspace, "fleet.yaml", text)
    assert reported(workspace, "check")[0] == wrong


def test_a_needs_file(workspace):
    workspace.write("matrix.yaml", VALID)
    text = """
        one:
          when: numpy=2  # wrong
          why: it does
          opens: [libx.so]  # wrong
        two: text  # wrong
    """
    wrong = marked(workspace, "needs.yaml", text)
    assert reported(workspace, "lock")[0] == wrong


def test_many_errors_are_counted(workspace):
    workspace.write("matrix.yaml", "environments:\n" + "".join(f"  e{n}: {{python: x}}\n" for n in range(33)))
    found, text = reported(workspace)
    assert found == [f"matrix.yaml:{line}" for line in range(2, 22)]
    assert text.endswith("found 33 errors; the first 20 are shown\n")


def test_the_api_raises_the_first_error_with_the_others(workspace):
    workspace.write("matrix.yaml", "environments:\n  a:\n    conad: []\n    python: x\n")
    with pytest.raises(InputError) as raised:
        workspace.project.cells()
    error = raised.value
    assert (error.cause, error.hint, error.origin.line) == ("unknown key 'conad'", "did you mean 'conda'?", 3)
    assert [other.origin.line for other in error.others] == [4]
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


AUDIT = """
    max_layers: many  # wrong
    waivers:
      - {id: private-key, reason: r, expires: 2030-02-30}  # wrong
      - {id: private-key}  # wrong
      - {id: private-key, raeson: r, expires: 2030-01-01}  # wrong
"""
SCAN = """
    deny: {licences: [AGPL]}  # wrong
    fail_at: hihg  # wrong
    exceptions: [{id: A, reason: x, expires: soon}]  # wrong
    max_age_days: -1  # wrong
"""
CLOUD = """
    defaults:
      cells: [a]
      colour: red  # wrong
    machines:
      a: {os: windows}  # wrong
      b: {os: debian-12}
"""


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [("audit.yaml", AUDIT, read_policy), ("scan.yaml", SCAN, scan_policy), ("cloud.yaml", CLOUD, read_machines)],
)
def test_the_other_settings_files(workspace, name, text, read):
    wrong = marked(workspace, name, text)
    with pytest.raises(InputError) as raised:
        read(workspace.matrix.with_name(name))
    assert [f"{name}:{one.origin.line}" for one in (raised.value, *raised.value.others)] == wrong


def test_a_default_that_the_environment_replaces_is_no_mistake(workspace):
    matrix = """\
defaults: {files: {/a: absent}}
environments:
  a:
    python: 3.12
    files: {/a: matrix.yaml}
    colour: red  # wrong
"""
    wrong = marked(workspace, "matrix.yaml", matrix)
    assert reported(workspace)[0] == wrong


@pytest.mark.parametrize(
    "keys",
    ["files: {/a: URL}", "certificates: [URL]", "from: URL", "sources: {s: {path: URL, build: make}}"],
)
@pytest.mark.parametrize("url", ["https://me:hunter22@files.invalid/x.txt", "https://files.invalid/x.txt?t=hunter22"])
def test_a_url_in_place_of_a_path_is_shown_without_its_credentials(workspace, keys, url):
    workspace.write("matrix.yaml", f"environments: {{a: {{python: 3.12, {keys.replace('URL', repr(url))}}}}}\n")
    _, text = reported(workspace)
    assert "https://files.invalid/x.txt" in text and "not a URL" in text and "hunter22" not in text
