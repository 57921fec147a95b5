"""What a Dockerfile's lines become. test_dockerfile_parity.py compares whole images with BuildKit's."""

import textwrap
from dataclasses import dataclass
from pathlib import Path

import certifi
import pytest

from envkiln.base.errors import InputError
from envkiln.spec.local_inputs import read_files

SLIM = "FROM python:3.12-slim-bookworm\n"
PROJECT = '[build-system]\nrequires = []\n[project]\nname = "mine"\nversion = "1"\ndependencies = ["six"]\n'
TOKEN = "hf_" + "kQzWmXrLpTvNbYcDgHsJfAeUiOoPlKjMnB"


@dataclass
class Import:
    result: object
    cell: object

    @property
    def spec(self):
        return self.cell.spec

    @property
    def steps(self):
        return self.result.run_lines.steps

    @property
    def files(self):
        tree = read_files(self.spec, self.cell.rules)[1]
        return {f"/{path}": entry for path, entry in tree.items() if entry.kind == "file"}


def write(workspace, files):
    for name, text in files.items():
        workspace.write(f"../{name}", text)


@pytest.fixture
def imported(workspace, monkeypatch):
    monkeypatch.chdir(workspace.path)

    def run(text, files=None, name="Dockerfile", **options):
        write(workspace, {name: text, **(files or {})})
        result = workspace.project.import_file(name, **{"offline": True} | options)
        (cell,) = (cell for cell in workspace.project.cells() if cell.environment == result.environment)
        return Import(result, cell)

    return run


@pytest.mark.parametrize(
    ("image", "cell", "os", "base"),
    [
        ("python:3.11-slim-bookworm", "py3.11-cpu", "debian-12", None),
        ("docker.io/library/python:3.12", "py3.12-cpu", "debian-13", None),
        ("nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04", "py3.10-cuda12.4", "ubuntu-22.04", None),
        ("pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime", "pytorch2.5-py3.11-cuda12.4", "ubuntu-22.04", None),
        ("nvcr.io/nvidia/pytorch:24.01-py3", "py3.10-cuda12.3", None, "nvcr.io/nvidia/pytorch:24.01-py3"),
        ("registry.example/team/base:7", "py3.12-cpu", None, "registry.example/team/base:7"),
    ],
)
def test_an_image_becomes_axes_or_the_base(imported, image, cell, os, base):
    made = imported(f"FROM {image}\n")
    assert (made.cell.name, made.spec.base) == (f"work:{cell}", base)
    assert base or made.spec.os == os


def test_pypis_torch_keeps_its_gpu_on_a_plain_image(imported):
    made = imported(SLIM + "RUN pip install torch==2.5.1\n")
    assert (made.cell.cuda, made.spec.from_pypi) == ("12.4", ("pytorch",))


@pytest.mark.parametrize(
    ("lines", "apt", "pip", "steps"),
    [
        ("RUN apt-get update && apt-get -qq install -y jq && rm -rf /var/lib/apt/lists/*", ["jq"], [], []),
        ("RUN apt-get install -y cmake", ["cmake", "gcc", "libc6-dev", "make"], [], []),
        ("RUN apt install -y jq\nRUN echo deb x >> /etc/apt/sources.list\nRUN apt install -y bc", ["jq"], [], [3, 4]),
        ("RUN curl -s https://x.example/setup | bash\nRUN apt-get install -y nodejs", [], [], [2, 3]),
        ("RUN locale-gen C\nRUN apt-get install -y jq && pip install six", ["jq"], ["six"], [2]),
        ("RUN pip install 'six<1.16' idna\nRUN pip install six==1.17", [], ["idna", "six==1.17"], []),
        ("RUN pip install six==1.15\nRUN pip install -U six", [], ["six"], []),
        ("RUN pip install --target /x idna\nRUN pip install six", [], [], [2, 3]),
        ("RUN pip uninstall -y six\nRUN pip install idna", [], [], [2, 3]),
        ("RUN pip install six\nRUN pip uninstall -y six && pip install six==1.15", [], ["six==1.15"], []),
        ("ENV PIP_CONSTRAINT=/c.txt\nRUN pip install six", [], [], [3]),
        ("RUN --mount=type=secret,id=conf,target=/etc/pip.conf pip install private", [], [], [2]),
        ('ARG A=1 B\nRUN if [ "$A" = 1 ]; then pip install six; else pip install idna; fi', [], ["six"], []),
        ('ARG B\nRUN [ -n "$B" ] && pip install six || true', [], [], []),
        ('ARG B=1\nRUN [ -n "$B" ] && pip install six || true', [], ["six"], []),
        ("RUN pip install six\nRUN pip install idna || true", [], ["six"], [3]),
        ("RUN pip install six; apt-get install -y jq || echo no jq", [], ["six"], [2]),
        ("RUN test -f /x && pip install six; echo done", [], [], [2]),
        ("RUN for one in six idna; do pip install $one; done", [], ["six", "idna"], []),
        ("RUN pip install six==1.15 && pip install --force-reinstall six", [], ["six"], []),
        ("RUN pip install six==1.15\nRUN python -m fit\nRUN pip install six==1.17", [], ["six==1.15"], [3, 4]),
        ("RUN pip install six\nRUN pip install --pre idna", [], ["six"], [3]),
        ("RUN apt-get install -y -o APT::Install-Recommends=true git", [], [], [2]),
        ("RUN apt-get install -y -o Dpkg::Options::=--path-exclude=/usr/share/* jq", [], [], [2]),
        ("ARG PIP_TOKEN\nRUN pip install -i https://me:$PIP_TOKEN@x.example six", [], ["six"], []),
        ("RUN --mount=type=secret,id=t pip install -i https://me:$(cat /run/secrets/t)@x.example six", [], ["six"], []),
        ("RUN --mount=type=secret,id=t NETRC=/run/secrets/t pip install six", [], [], [2]),
        ("RUN pip install six==$(cat /version)", [], [], [2]),
        ("RUN pip install six>=1.16", [], ["six"], []),
        ("RUN pip install six >/log", [], [], [2]),
        ("ARG V=1\nRUN [ ${#V} -gt 0 ] && P=six || P=idna; pip install $P", [], ["six"], []),
        ("RUN apt-get install -y jq bc && apt-get purge -y --auto-remove bc", ["jq"], [], []),
        ("RUN <<END\nset -e\npip install six\napt-get install -y jq\nEND", ["jq"], ["six"], []),
        ('RUN ["pip", "install", "six"]', [], ["six"], []),
        (
            "RUN python -m venv /a && /a/bin/pip install six\nRUN python -m venv /b && /b/bin/pip install idna",
            [],
            ["six"],
            [3],
        ),
    ],
)
def test_a_command_is_lifted_only_where_its_place_cant_matter(imported, lines, apt, pip, steps):
    made = imported(f"{SLIM}{lines}\n")
    assert (list(made.spec.apt), made.spec.pip.wanted, made.steps) == (apt, pip, steps)


def test_an_optional_installation_and_a_dropped_check_are_told(imported):
    made = imported(SLIM + "RUN pip install six && pip check && ls /srv/x && echo done\nRUN pip install idna || true\n")
    (step,) = made.spec.run
    assert (step.script, step.network) == ("pip install idna || true", True)
    assert any(":2:" in note and "left out: `pip check`, `ls`;" in note for note in made.result.notes)
    assert any(":3:" in note and "not locked" in note for note in made.result.notes)


def test_a_later_pin_wins_over_a_file(imported):
    text = SLIM + "COPY r.txt .\nRUN pip install -r r.txt\nRUN pip install six==1.15\n"
    assert imported(text, {"r.txt": "six==1.17\n"}).spec.pip_overrides == ("six==1.15",)


def test_a_file_that_a_step_has_changed_is_not_read_from_the_host(imported):
    text = SLIM + "COPY r.txt .\nRUN sed -i /six/d r.txt\nRUN pip install -r r.txt\n"
    made = imported(text, {"r.txt": "six\n"})
    assert (made.spec.pip.wanted, made.steps, made.result.run_lines.not_reproducible) == ([], [3, 4], [4])


def test_minicondas_installer_and_its_environment(imported):
    made = imported("""
        FROM nvidia/cuda:11.8.0-runtime-ubuntu22.04
        RUN wget -q https://x.example/Miniconda3-latest-Linux-$(uname -m).sh -O ~/m.sh && bash ~/m.sh -b && rm ~/m.sh
        ENV PATH=/root/miniconda3/bin:$PATH
        RUN conda create -y -n job python=3.9 && conda init bash && echo "conda activate job" >> ~/.bashrc
        RUN conda run -n job conda install -y -c pytorch -c bioconda pytorch=2.1 pytorch-cuda=11.8 pysam
    """)
    assert (made.cell.name, made.steps) == ("work:pytorch2.1-py3.9-cuda11.8", [])
    assert "pysam" in made.spec.conda and made.spec.channels == ("bioconda", "conda-forge")
    assert made.spec.files["/root/miniconda3"].link == "/opt/conda" and not made.spec.downloads


@pytest.mark.parametrize(
    "install",
    [
        "RUN pip install poetry && poetry install --no-root --only main",
        "RUN pip install poetry && poetry export -o r.txt && pip install -r r.txt",
        "COPY --from=ghcr.io/astral-sh/uv:0.9 /uv /bin/\nRUN uv sync --no-dev --no-install-project",
    ],
)
def test_a_projects_tool_gives_way_to_its_file(imported, install):
    made = imported(f"{SLIM}WORKDIR /app\nCOPY pyproject.toml .\n{install}\n", {"pyproject.toml": PROJECT})
    assert (made.spec.pip.wanted, made.steps) == (["six"], [])


def test_a_clone_with_its_build_and_a_download(imported):
    made = imported(f"""
        {SLIM}
        RUN git clone https://x.example/tool /t && cd /t && git checkout v2 && mkdir b && cd b \\
            && cmake .. && make -j$(nproc) install && rm -rf /t
        RUN git clone -b v1 https://x.example/lib.git && pip install ./lib && rm -r lib
        RUN curl -fsSL -o /m.bin https://x.example/m && echo "{"a" * 64}  /m.bin" | sha256sum -c
        RUN git clone https://x.example/other /o && make -C /o
    """)
    assert made.steps == [8] and made.spec.downloads["/m.bin"].sha256 == "a" * 64
    assert {name: (one.ref, one.builder) for name, one in made.spec.sources.items()} == {
        "t": ("v2", "script"),
        "o-checkout": ("HEAD", "checkout"),
    }
    assert [(one.place, one.ref) for one in made.spec.pip.direct] == [("https://x.example/lib.git", "v1")]


@pytest.mark.parametrize(
    ("built", "taken"),
    [
        ("python -m venv /v && /v/bin/pip install -r r.txt", "COPY --from=b /v /v"),
        ("pip install --user -r r.txt", "COPY --from=b /root/.local /root/.local"),
        ("pip install --prefix=/i -r r.txt", "COPY --from=b /i /usr/local"),
        ("pip wheel -w /w -r r.txt", "COPY --from=b /w /w\nRUN pip install --no-index /w/* && rm -rf /w"),
        ("pip wheel -w /w -r r.txt", "RUN --mount=from=b,source=/w,target=/w pip install /w/*.whl"),
    ],
)
def test_a_builders_packages_come_without_its_tools_and_files(imported, built, taken):
    text = f"FROM python:3.12 AS b\nCOPY r.txt .\nRUN apt-get install -y swig && {built}\n{SLIM}{taken}\n"
    made = imported(text, {"r.txt": "six\n"})
    assert (made.spec.pip.wanted, made.spec.apt, made.spec.run) == (["six"], (), ())
    assert "/r.txt" not in made.files


@pytest.mark.parametrize(
    ("taken", "extras"),
    [
        ("COPY --from=b /s/dist/*.whl /tmp/\nRUN pip install /tmp/*.whl && rm /tmp/*.whl", ""),
        ("COPY --from=b /s/dist/*.whl /w/\nRUN pip install --no-index -f /w mine && rm -r /w", ""),
        ("COPY --from=b /s/dist /w\nRUN pip install '/w/mine-1-py3-none-any.whl[more]'", "[more]"),
    ],
)
def test_a_wheel_from_a_builder_stands_for_its_project(imported, workspace, taken, extras):
    text = f"FROM python:3.12 AS b\nWORKDIR /s\nCOPY . .\nRUN python -m build\n{SLIM}{taken}\n"
    made = imported(text, {"pyproject.toml": PROJECT + "[project.optional-dependencies]\nmore = []\n"})
    (project,) = made.spec.pip.direct
    assert project.place.as_path().resolve() == workspace.path and project.extras == extras
    assert not (made.spec.run or made.files)


def test_a_wheel_keeps_its_version_and_its_lack_of_dependencies(imported):
    text = "FROM python:3.12 AS b\nRUN pip wheel --no-deps -w /w six==1.15\n" + SLIM + "COPY --from=b /w /w\n"
    assert "six==1.15" in imported(text + "RUN pip install --no-index -f /w six\n").spec.pip.wanted
    assert imported(text + "RUN pip install --no-deps /w/*\n", name="b.Dockerfile").steps == [2, 5]


def test_a_wheel_keeps_its_index_and_its_headers(imported):
    built = "apt-get install -y libpq-dev && pip wheel -w /w --extra-index-url https://x.example/simple ours"
    made = imported(f"FROM python:3.12-slim AS b\nRUN {built}\n{SLIM}COPY --from=b /w /w\nRUN pip install /w/*\n")
    assert ([*made.spec.indexes], made.spec.apt) == (["https://x.example/simple"], ("libpq-dev",))


def test_a_part_of_a_builders_folder_is_as_the_builder_left_it(imported):
    made = imported(
        """
        FROM python:3.12-slim AS b
        COPY --chown=7:7 app /s
        RUN rm /s/conf/private.ini /s/gone.py && curl -o /s/models/m https://x.example/m
        RUN python -m venv /v && echo x >/v/marker
        FROM python:3.12-slim
        COPY --from=b /s/conf /conf
        COPY --from=b /s/*.py /code/
        COPY --from=b /s/models /models
        COPY --from=b /v /v
        """,
        dict.fromkeys(("app/conf/a.ini", "app/conf/private.ini", "app/a.py", "app/gone.py"), "x"),
    )
    owners = {path: one.uid for path, one in made.files.items() if not path.endswith("activate")}
    assert owners == {"/conf/a.ini": 7, "/code/a.py": 7, "/opt/conda/marker": 0}
    assert [*made.spec.downloads] == ["/models/m"]


def test_a_builders_folder_comes_with_what_programs_put_there(imported):
    start = "FROM python:3.12-slim AS b\nWORKDIR /s\nRUN mkdir /models && apt install -y --no-install-recommends jq\n"
    filled = imported(f"{start}RUN python -m fetch\n{SLIM}COPY --from=b /models /models\n")
    assert "fetch" in filled.spec.run[0].script
    whole = imported(f"{start}RUN touch /s/a && cp /s/a /usr/a\n{SLIM}COPY --from=b /usr /usr\n", name="b.Dockerfile")
    assert whole.spec.apt == ("jq",)


@pytest.mark.parametrize(
    ("option", "taken", "seen_at"),
    [
        ("--prefix=/i", "/i /usr/local", "/opt/conda"),
        ("--target /i", "/i /usr/local/lib/python3.12/site-packages", "/opt/conda/lib/python3.12/site-packages"),
        ("--user", "/root/.local /home/me/.local", "/home/me/.local"),
    ],
)
def test_what_a_builders_step_installs_goes_where_python_looks(imported, option, taken, seen_at):
    made = imported(
        f"FROM python:3.12-slim AS b\nRUN pip install --no-deps {option} six\n{SLIM}COPY --from=b {taken}\n"
    )
    assert seen_at in made.spec.run[-1].script.split()


def test_a_builders_scripts_come_with_its_packages(imported):
    text = f"FROM python:3.12 AS b\nRUN pip install uv\n{SLIM}COPY --from=b /usr/local/bin/uv /usr/local/bin/\n"
    made = imported(text + "CMD uv run serve\n")
    assert (made.spec.pip.wanted, made.spec.apt, made.spec.run) == (["uv"], (), ())


@pytest.mark.parametrize(
    ("lines", "steps"),
    [
        ("COPY . .\nCOPY prod.py mine/settings.py\nRUN pip install .", [5]),
        ("COPY . .\nRUN rm mine/settings.py && pip install .", [4]),
        ("COPY pyproject.toml .\nCOPY mine mine\nRUN pip install -e .\nCOPY prod.py mine/settings.py", [5]),
        ("COPY . .\nCOPY docker/start.sh .\nRUN pip install .", []),
        ("COPY pyproject.toml prod.py ./\nRUN uv sync", []),
    ],
)
def test_a_project_is_built_from_the_host_only_if_it_lay_as_it_does_there(imported, lines, steps):
    files = dict.fromkeys(("prod.py", "mine/settings.py", "docker/start.sh"), "") | {"pyproject.toml": PROJECT}
    made = imported(f"{SLIM}WORKDIR /app\n{lines}\n", files)
    assert (made.steps, len(made.spec.pip.direct)) == (steps, 0 if steps else 1)


def test_settings_of_uv_and_poetry(imported):
    files = {"pyproject.toml": PROJECT + '[dependency-groups]\ndev = ["idna"]\n'}
    start = "FROM debian:12\nCOPY pyproject.toml .\n"
    made = imported(start + "ENV UV_PYTHON=3.13\nRUN uv sync && uv sync --inexact --no-dev\n", files)
    assert (made.cell.python, sorted(made.spec.pip.wanted)) == ("3.13", ["idna", "six"])
    assert imported(start + "ARG POETRY_HTTP_BASIC_A_PASSWORD\nRUN poetry install\n", name="b.Dockerfile").steps == [4]


def test_two_downloads_of_a_model_are_one(imported):
    (model,) = imported(SLIM + "RUN hf download a/b x.json && hf download a/b y.bin\n").spec.models
    assert model.only == ("x.json", "y.bin")


def test_a_recursive_chmod_and_a_cache_mount(imported):
    lines = "RUN mkdir -p /a/b/c && chmod -R 777 /a\nRUN --mount=type=cache,target=/c echo x >/c/x && cp /c/x /x\n"
    made = imported(SLIM + lines)
    assert read_files(made.spec, made.cell.rules)[1]["a/b"].mode == 0o777 and set(made.files) == {"/x"}


def test_a_companys_authority_reaches_python(imported, workspace):
    root = Path(certifi.where()).read_text().partition("-----END CERTIFICATE-----")
    text = SLIM + "COPY ca.crt /usr/local/share/ca-certificates/\nRUN update-ca-certificates\n"
    made = imported(text, {"ca.crt": root[0] + root[1]})
    assert ([one.as_path().resolve() for one in made.spec.certificates], made.steps) == (
        [workspace.path / "ca.crt"],
        [],
    )
    text = SLIM + "RUN curl -o /usr/local/share/ca-certificates/a.crt https://x.example/a && update-ca-certificates\n"
    assert "SSL_CERT_FILE" in imported(text, name="b.Dockerfile").spec.env


def test_a_builders_steps_run_once_and_leave_only_what_is_copied(imported):
    made = imported(
        """
        FROM python:3.12-slim AS common
        RUN python -m prepare
        WORKDIR /app
        FROM common AS builder
        COPY private.py .
        RUN python private.py >made.txt
        FROM common
        COPY --from=builder /app/made.txt .
        """,
        {"private.py": ""},
    )
    first, second, closing = (step.script for step in made.spec.run)
    assert "prepare" in first and "private.py" in second and "rm -rf /app\n" in closing


def test_a_target_and_its_arguments(imported):
    text = "ARG V=3.10\nFROM python:$V-slim AS a\nARG V\nENV SEEN=$V\nFROM a AS b\nRUN pip install six\n"
    made = imported(text, target="a", build_args=["V=3.11"])
    assert (made.cell.python, made.spec.env, made.spec.pip.wanted) == ("3.11", {"SEEN": "3.11"}, [])


def test_a_copy_takes_what_docker_would_but_for_credentials(imported):
    files = dict.fromkeys(("a.py", "made/b.py", "made/c.log", ".env", "conf/d.ini", "conf/e.txt"), "x")
    files |= {".gitignore": "made/\n", ".dockerignore": "**/*.log\n.*ignore\nenvironments\nDockerfile\n"}
    made = imported(SLIM + "COPY . /app\nCOPY conf/*.ini .en? /etc/x/\nCOPY --chmod=600 a.py /app/conf\n", files)
    in_app = {"a.py", "made/b.py", "conf/d.ini", "conf/e.txt", "conf/a.py"}
    assert set(made.files) == {"/etc/x/d.ini", *(f"/app/{name}" for name in in_app)}
    assert made.files["/app/conf/a.py"].mode == 0o600 and any(".env" in note for note in made.result.notes)


@pytest.mark.parametrize("own", [{}, {"environments/maze.py": ""}])
def test_the_matrixs_folder_is_copied_only_if_the_project_has_files_there(imported, workspace, own):
    made = imported(SLIM + "COPY . /app\n", {"a.py": "x", **own})
    workspace.write("scan.yaml", "fail_at: high")
    assert {"/app/a.py", *(f"/app/{name}" for name in own)} <= set(made.files)
    assert ("/app/environments/scan.yaml" in made.files) == bool(own)


def test_an_editable_project_keeps_its_path_without_the_matrixs_folder(imported, workspace):
    imported(SLIM + "WORKDIR /app\nCOPY . .\nRUN pip install -e .\n", {"pyproject.toml": PROJECT})
    assert "mine: {prefix: /app, exclude: [/environments]}" in workspace.matrix.read_text()


def test_a_folder_keeps_its_owner_when_files_are_copied_into_it(imported):
    made = imported(
        SLIM + "RUN useradd me && mkdir /app && chown me /app\nCOPY a /app\nCOPY b /app\n", {"a/1": "", "b/2": ""}
    )
    tree = read_files(made.spec, made.cell.rules)[1]
    assert [tree[path].uid for path in ("app", "app/1", "app/2")] == [1000, 0, 0]


def test_the_context_is_where_the_copied_paths_are(imported):
    made = imported(SLIM + "COPY a.py /\n", {"a.py": "x"}, name="docker/gpu.Dockerfile")
    assert made.result.environment == "work-gpu" and set(made.files) == {"/a.py"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(imported, encoding):
    text = "# escape=`\r\nFROM python:3.12-slim\r\nRUN pip install `\r\n  six\r\nCOPY <<END /a\r\none\r\nEND\r\n"
    made = imported(text.encode(encoding), name="Containerfile")
    assert made.spec.pip.wanted == ["six"] and made.files["/a"].read() == b"one\n"


def test_no_secret_reaches_the_matrix_or_the_output(workspace):
    dockerfile = f"""
        {SLIM}
        ARG HF_TOKEN
        ARG OTHER={TOKEN}
        ENV HF_TOKEN=$HF_TOKEN DB_PASSWORD=hunter2x9 PLAIN=1
        RUN pip install --index-url https://me:s3cretpw@x.example/simple six
        RUN python fetch.py
    """
    write(workspace, {"Dockerfile": dockerfile})
    done = workspace.envkiln("import", "Dockerfile", "--offline", "--build-arg", "HF_TOKEN=given4711")
    everything = workspace.matrix.read_text() + done.stdout + done.stderr
    assert not [secret for secret in (TOKEN, "hunter2x9", "s3cretpw", "given4711") if secret in everything]
    (cell,) = workspace.project.cells()
    assert cell.spec.env == {"PLAIN": "1"} and "HF_TOKEN" in cell.spec.run[0].secrets


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("COPY gone.py /", "gone.py"),
        ("COPY hidden /", ".dockerignore"),
        ("ONBUILD RUN true", "no equivalent"),
        ("RUN --mount=type=ssh git clone x", "no equivalent"),
        ("RUN --security=insecure true", "no equivalent"),
        ("FROM alpine:3.20", "no equivalent"),
        ("FROM python:${UNSET}-slim", "not a valid image name"),
        ("COPY --from=golang:1.22 /usr/local/go /go", "does not exist"),
        ("INSTALL six", "unknown instruction"),
        ("STOPSIGNAL SIGSEGV", "unknown signal"),
        (f"RUN login --with {TOKEN}", "credential"),
        ("RUN export DB_PASSWORD=hunter2x9 && python a.py", "credential"),
        ("RUN wget --password=hunter2x9 https://x.example/a", "credential"),
        ("RUN poetry config http-basic.corp me hunter2x9", "credential"),
        ("RUN echo 'root:hunter2x9' | chpasswd", "credential"),
        ("RUN curl -H 'Authorization: Bearer hunter2x9' https://x.example/a", "credential"),
    ],
)
def test_bad_input_is_named_with_its_line_and_changes_nothing(imported, workspace, lines, said):
    workspace.write("matrix.yaml", "environments:\n  old: {python: 3.12}\n")
    before = workspace.matrix.read_bytes()
    with pytest.raises(InputError) as caught:
        imported(f"{SLIM}\n{lines}\n", {"hidden": "", ".dockerignore": "hidden\n"}, offline="alpine" in lines)
    error = caught.value
    assert (error.origin.file.name, error.origin.line) == ("Dockerfile", 3) and said in error.cause
    assert workspace.matrix.read_bytes() == before and TOKEN not in str(error)


def test_offline_a_missing_path_is_only_listed(workspace):
    workspace.write("matrix.yaml", "environments:\n  old: {python: 3.12}\n")
    write(workspace, {"Dockerfile": SLIM + "COPY r.txt src /app/\nRUN pip install -r /app/r.txt\n"})
    found = workspace.json("import", "Dockerfile", "--offline")
    assert found["needs"] == ["r.txt", "src"]
    assert found["run_lines"] == {"total": 1, "locked": 1, "steps": [], "not_reproducible": []}
    assert len(workspace.json("list")) == 2
    assert "r.txt, which does not exist" in workspace.envkiln("lock", "work", status=2).stderr
    write(workspace, {"r.txt": "six\n", "src/a.py": ""})
    assert [cell.spec.pip.wanted for cell in workspace.project.cells()] == [[], ["six"]]


def test_steps_keep_their_order_their_variables_and_their_shell(with_shell):
    dockerfile = """
        ARG BASE
        FROM $BASE
        ARG WHO=arg
        WORKDIR /job
        COPY one/ .
        ENV STAGE=early PRICE='$FIVE'
        RUN false | true; echo "$WHO $STAGE [$LATER] $PRICE" *.txt >first
        COPY two/ .
        ENV STAGE=late LATER=set
        RUN echo $STAGE *.txt $(cat a.txt) >second
    """
    write(with_shell, {"Dockerfile": textwrap.dedent(dockerfile), "one/a.txt": "1", "two/a.txt": "2", "two/b.txt": ""})
    (old,) = with_shell.project.cells()
    with_shell.matrix.unlink()
    with_shell.envkiln("import", "Dockerfile", "--offline", "--build-arg", "BASE=stand-in", "--name", "job")
    with_shell.edit("base: stand-in", f"base: {old.spec.base}\n    bytecode: false")
    with_shell.envkiln("build")
    said = with_shell.shell("job", 'cat first second; echo "$PRICE [$WHO]"')
    assert said.splitlines() == ["arg early [] $FIVE a.txt", "late a.txt b.txt 2", "$FIVE []"]


def test_a_removal_that_is_not_carried_out_is_named(imported):
    assert any(
        "/usr/local/bin/pip is not removed" in note
        for note in imported(SLIM + "RUN rm /usr/local/bin/pip\n").result.notes
    )


def test_a_step_that_updates_apts_lists_has_a_network(imported):
    (step,) = imported(SLIM + "RUN apt-get update -y && echo deb x | tee -a /etc/apt/sources.list.d/x.list\n").spec.run
    assert "apt-get update" in step.script and step.network


def test_the_output_gives_the_result_then_what_to_act_on_and_then_the_rest(workspace):
    text = SLIM + "COPY r.txt /\nRUN python -m venv /v && apt-get upgrade -y\nRUN pip install idna || true\n"
    write(workspace, {"Dockerfile": text})
    lines = workspace.envkiln("import", "Dockerfile", "--offline", "--name", "job").stdout.splitlines()
    in_order = [
        "added the environment job",
        "job:py3.12-cpu",
        "missing paths:",
        "  r.txt",
        "not reproducible: line 4 ",
        "  Dockerfile:4: `||` allows this install to fail",
        "routine notes:",
        "next: put the missing paths in place",
    ]
    assert [start for line in lines for start in in_order if line.startswith(start)] == in_order
    assert any("apt upgrade" in line for line in lines[lines.index("routine notes:") :])


def test_a_node_type_that_cant_run_the_dockerfiles_cuda_is_named(imported, workspace):
    workspace.write("fleet.yaml", "nodes: {old: {gpu: V100, driver: 470.57.02}, new: {gpu: H100, driver: 580.65.06}}")
    notes = imported("FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\n").result.notes
    (warning,) = (note for note in notes if "node type" in note)
    assert warning.startswith("the node type old can't run `cuda: 12.4`")
