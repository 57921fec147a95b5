"""A lock holds what the user's files say: their indexes, limits and hashes, and a CPU cell's builds."""

import hashlib
import json

import pytest

from support.made_up import files_of
from support.stacks import conda_cudas, conda_torch, linking, lock_of, torch_wheel

PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = {}\n'
PIXI = '[tool.pixi.workspace]\nchannels = ["conda-forge"]\nplatforms = ["linux-64"]\n'
WRONG = "0" * 64


@pytest.fixture
def site(made_up, repository):
    for version in ("1.0", "2.0"):
        repository.wheel("lib", version)
    return made_up


def project(*dependencies):
    return PROJECT.format(json.dumps(dependencies))


def taking(site, name, text, keys=""):
    site.write(name, text)
    site.extend(f"from: {name}\n{keys}")
    return site


def locked_in_edition_2(site):
    """The pins come from a solve by that edition's rules."""
    site.envkiln("lock")
    old = lock_of(site) | {"edition": 2, "conda": [], "provided": [], "pypi": [], "spec": WRONG}
    site.lock_file.write_text(json.dumps(old))
    site.envkiln("lock")
    assert lock_of(site)["edition"] == 2


def versions(site):
    return site.locked("conda") | site.locked("pypi")


def digest_of(path, algorithm="sha256"):
    return hashlib.new(algorithm, path.read_bytes()).hexdigest()


REPLACING = {
    "requirements.txt": "--index-url URL\nacme\nlib\n",
    "environment.yml": "dependencies:\n  - pip: ['-i URL', acme, lib]\n",
    "uv/pyproject.toml": project("acme", "lib") + '[[tool.uv.index]]\nurl = "URL"\ndefault = true\n',
    "old-uv/pyproject.toml": project("acme", "lib") + '[tool.uv]\nindex-url = "URL"\n',
    "poetry/pyproject.toml": project("acme", "lib") + '[[tool.poetry.source]]\nname = "own"\nurl = "URL"\n',
    "pdm/pyproject.toml": project("acme", "lib") + '[[tool.pdm.source]]\nname = "pypi"\nurl = "URL"\n',
    "pixi/pyproject.toml": project("acme", "lib") + PIXI + '[tool.pixi.pypi-options]\nindex-url = "URL"\n',
}


@pytest.mark.parametrize("name", ["requirements.txt", pytest.param("uv/pyproject.toml", marks=pytest.mark.slow)])
def test_a_name_that_the_replacing_index_lacks_is_not_taken_from_the_default_one(site, repository, name):
    (private := repository.part("private")).wheel("acme")
    taking(site, name, REPLACING[name].replace("URL", f"{private.url}/simple"))
    assert "`{url: default, only: [lib]}`" in site.envkiln("lock", status=2).stderr
    assert not [path for path in repository.requests if path.startswith(("/simple/lib", "/simple/acme"))]
    site.extend("indexes: [{url: default, only: [lib]}]")
    site.envkiln("lock")
    assert site.locked("pypi") == {"acme": "1.0", "lib": "2.0"}


@pytest.mark.parametrize("name", REPLACING)
def test_each_tools_way_to_replace_the_default_index_is_read(site, name):
    cell = taking(site, name, REPLACING[name].replace("URL", "http://own.invalid/simple")).project.cells()[0]
    assert (cell.spec.replacing_index, cell.in_edition(2).spec.replacing_index) == ("http://own.invalid/simple", None)


def test_the_default_index_stays_replaced_in_a_cell_that_extends_such_a_one(site):
    site.extend("pip: [-i http://own.invalid/simple]")
    site.matrix.write_text(f"{site.matrix.read_text()}  child: {{extends: fake}}\n")
    assert site.project.cell("child").spec.replacing_index == "http://own.invalid/simple"


@pytest.mark.parametrize("lines", ["--extra-index-url URL", "lib -i URL", "-i URL\n--extra-index-url PUBLIC"])
def test_the_default_index_stays_where_pip_would_ask_it(site, lines):
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    text = lines.replace("URL", "http://own.invalid/simple").replace("PUBLIC", PYPI_SIMPLE_ENDPOINT)
    spec = taking(site, "requirements.txt", text).project.cells()[0].spec
    assert (spec.indexes, spec.replacing_index) == (("http://own.invalid/simple",), None)


@pytest.mark.slow
def test_pytorchs_index_leaves_the_other_projects_to_the_default_one(site, repository):
    (pytorch := repository.part("pytorch")).wheel("torch", "2.5.1+cpu")
    (pytorch.folder / "whl").mkdir()
    (pytorch.folder / "simple").rename(pytorch.folder / "whl/cpu")
    taking(site, "requirements.txt", f"--index-url {pytorch.url}/whl/cpu\ntorch\nlib\n").envkiln("lock")
    assert site.locked("pypi") == {"lib": "2.0", "torch": "2.5.1+cpu"}


@pytest.mark.slow
def test_a_private_channels_package_has_no_stand_in_on_pypi(site, repository):
    (private := repository.part("private")).conda_python("lib", "0.5")
    taking(site, "environment.yml", f"channels: [{private.url}/channel]\ndependencies: [lib=2.0=py_0]\n")
    assert "lib" in site.envkiln("lock", status=2).stderr


def test_uvs_constraints_limit_a_dependency(site, repository):
    repository.wheel("top", requires=["lib"])
    taking(site, "pyproject.toml", project("top") + '[tool.uv]\nconstraint-dependencies = ["lib<2", "absent<1"]\n')
    site.envkiln("lock")
    assert site.locked("pypi") == {"lib": "1.0", "top": "1.0"}


@pytest.mark.slow
def test_pixis_constraints_limit_a_dependency(site, repository):
    repository.conda("native", "1.0"), repository.conda("native", "2.0"), repository.conda("tool", depends=["native"])
    tables = '[tool.pixi.dependencies]\ntool = "*"\n[tool.pixi.constraints]\nnative = "<2"\n'
    taking(site, "pyproject.toml", project() + PIXI + tables).envkiln("lock")
    assert site.locked("conda")["native"] == "1.0"


@pytest.mark.parametrize(
    ("name", "text", "version"),
    [
        ("pyproject.toml", project("lib>=0.5") + PIXI + '[tool.pixi.dependencies]\nlib = "<2"\n', "1.0"),
        ("environment.yml", "dependencies: [lib<2, pip: [lib>=0.5]]\n", "1.0"),
        ("environment.yml", "dependencies: [lib=1.0, pip: [lib]]\n", "1.0"),
        ("environment.yml", "dependencies: [lib=1.0, pip: [lib>=2]]\n", "2.0"),
    ],
    ids=["pixi", "overlap", "met already", "pip upgrades it"],
)
def test_a_package_that_is_named_for_conda_and_pip_is_what_that_tool_installs(site, repository, name, text, version):
    repository.conda_python("lib", "1.0"), repository.conda_python("lib", "2.0")
    taking(site, name, text).envkiln("lock")
    assert versions(site)["lib"] == version


@pytest.mark.slow
def test_pixis_two_ranges_may_not_contradict_each_other(site, repository):
    repository.conda_python("lib", "1.0")
    taking(site, "pyproject.toml", project("lib>=2") + PIXI + '[tool.pixi.dependencies]\nlib = "<2"\n')
    assert "conda: lib<2" in site.envkiln("lock", status=2).stderr


@pytest.mark.parametrize("conda", ["lib", "tool"], ids=["named", "only as dependencies"])
def test_a_hash_holds_for_a_package_that_conda_has_too(site, repository, conda):
    repository.conda_python("lib", "1.0"), repository.conda("tool", depends=["lib"])
    site.extend(f"conda: [{conda}]\npip: ['lib==1.0 --hash=sha256:{WRONG}']")
    assert "which matches no --hash" in site.envkiln("lock", status=2).stderr
    site.edit(WRONG, right := digest_of(repository.folder / "simple/lib/lib-1.0-py3-none-any.whl"))
    site.envkiln("build")
    assert [wheel["sha256"] for wheel in lock_of(site)["pypi"]] == [right]
    assert "opt/conda/lib/python3.12/site-packages/lib.py" in files_of(site)


@pytest.mark.slow
def test_a_hash_for_condas_framework_is_refused(site, repository):
    conda_torch(repository, "2.5.1")
    site.extend(f"pytorch: 2.5\npip: ['torch==2.5.1 --hash=sha256:{WRONG}']")
    assert "remove the hash" in site.envkiln("lock", status=2).stderr


@pytest.mark.parametrize("form", ["URL#sha512=DIGEST", "URL#md5=DIGEST", "lib==1.0 --hash=sha384:DIGEST"])
def test_a_hash_of_any_algorithm_is_checked(site, repository, form):
    wheel = repository.folder / "simple/lib/lib-1.0-py3-none-any.whl"
    right = digest_of(wheel, next(name for name in ("sha512", "md5", "sha384") if name in form))
    site.extend(f"pip: ['{form.replace('URL', f'{repository.url}/simple/lib/{wheel.name}').replace('DIGEST', right)}']")
    site.envkiln("lock")
    site.edit(right, "0" * len(right))
    assert wheel.name in site.envkiln("lock", status=2).stderr


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("requirements.txt", f"URL/simple/lib/lib-1.0-py3-none-any.whl#sha265={WRONG}", "another sha265"),
        ("requirements.txt", f"lib @ file:///gone/lib-1.0-py3-none-any.whl#sha256={WRONG}", "matches no --hash"),
        ("requirements.txt", f"./code --hash=sha256:{WRONG}", "only a file can be checked"),
        ("environment.yml", f"dependencies: ['URL/channel/noarch/tool-1.0-0.tar.bz2#{WRONG}']", "differs from"),
    ],
    ids=["misspelled", "wheel of a freeze", "folder", "conda address"],
)
@pytest.mark.slow
def test_no_stated_hash_is_passed_over(site, repository, name, text, said):
    repository.conda("tool")
    site.write("code/pyproject.toml", project())
    assert said in taking(site, name, text.replace("URL", repository.url)).envkiln("lock", status=2).stderr


def test_a_locks_sha512_is_kept_from_this_edition_on(site):
    text = 'lock-version = "1.0"\ncreated-by = "x"\n[[packages]]\nname = "lib"\nversion = "1.0"\nindex = "http://i.invalid/s"\n'
    text += f'wheels = [{{url = "http://i.invalid/lib-1.0-py3-none-any.whl", hashes = {{sha512 = "{WRONG * 2}"}}}}]\n'
    cell = taking(site, "pylock.toml", text).project.cells()[0]
    assert (cell.spec.pip.hashes, cell.in_edition(2).spec.pip.hashes) == ({"lib==1.0": [f"sha512:{WRONG * 2}"]}, {})


@pytest.fixture
def torches(site, repository):
    conda_cudas(repository)
    for version, cuda in (("2.5.1", "12.4"), ("2.10.0", "12.8")):
        torch_wheel(repository, version, cuda)
        conda_torch(repository, version)
    linking(repository, "torchvision", "0.25.0", "libc10.so", requires=["torch==2.10.0"])
    repository.wheel("timm", requires=["torch", "torchvision"])
    return site


@pytest.mark.parametrize(
    ("lines", "keys", "version"),
    [
        ("torch==2.10.0", "pytorch: '2.10'", "2.10.0"),
        pytest.param("torch<2.6", "", "2.5.1", marks=pytest.mark.slow),
        pytest.param("timm", "", "2.10.0", marks=pytest.mark.slow),
        ("torch==2.10.0 --hash=sha256:RIGHT\nnvidia-cuda-runtime-cu12==12.8.1", "", "2.10.0"),
    ],
    ids=["axis", "range", "dependency", "hashed"],
)
def test_a_cpu_cell_gets_the_cpu_build_of_a_files_torch(torches, repository, lines, keys, version):
    repository.conda_python("torchvision", "0.25.0", depends=["pytorch 2.10.*"])
    right = digest_of(repository.folder / "simple/torch/torch-2.10.0-py3-none-any.whl")
    taking(torches, "requirements.txt", lines.replace("RIGHT", right), f"cuda: none\n{keys}").envkiln("lock")
    assert (torches.locked("conda").get("pytorch"), set(torches.locked("pypi")) - {"timm"}) == (version, set())
    torches.extend("pip: [lib]")
    assert [change["name"] for change in torches.json("lock")[0]["changes"]] == ["lib"]


@pytest.mark.slow
def test_a_wrong_hash_of_torch_is_refused_in_a_cpu_cell_too(torches):
    taking(torches, "requirements.txt", f"torch==2.10.0 --hash=sha256:{WRONG}", "cuda: none")
    assert "matches no --hash" in torches.envkiln("lock", status=2).stderr


@pytest.mark.parametrize("keys", ["pip: [timm]", "pip: [torch]\nfrom_pypi: [pytorch]"], ids=["no fit", "insisted on"])
@pytest.mark.slow
def test_the_cuda_wheel_is_the_last_resort_of_a_cpu_cell(torches, keys):
    torches.extend(keys)
    assert "of NVIDIA's wheels into this CPU cell" in torches.envkiln("lock").stdout
    assert "pytorch" not in torches.locked("conda")


@pytest.mark.parametrize(("options", "tag"), [(["--cuda", "none"], "cpu"), ([], "cuda12.8")])
@pytest.mark.slow
def test_import_takes_the_cpu_build_only_if_it_is_told_to(torches, repository, options, tag):
    repository.wheel("trainer", requires=["torch"])
    torches.write("matrix.yaml", "defaults: {base: 'oci:../base', conda_cli: false, python: 3.12}\n")
    path = torches.write("requirements.txt", "trainer\n")
    assert torches.json("import", path, "--name", "new", *options)["cells"] == [f"new:py3.12-{tag}"]
    assert ("torch" in torches.locked("pypi")) == (tag != "cpu")


def test_a_cpu_cell_leaves_out_the_extras_that_bring_cuda(site):
    cell = taking(site, "requirements.txt", "jax[cuda12,k8s]==0.6\n", "cuda: none").project.cells()[0]
    assert (cell.spec.pip.wanted, cell.in_edition(2).spec.pip.wanted) == (["jax[k8s]==0.6"], ["jax[cuda12,k8s]==0.6"])


@pytest.mark.parametrize("rebuilt_as", ["1.0", "1.1"], ids=["same version", "in place of the old one"])
def test_a_wheel_that_is_rebuilt_in_a_folder_of_links_makes_the_lock_stale(site, repository, rebuilt_as):
    def build(name, version, code):
        wheel = repository.part(code).wheel(name, version, {f"{name}.py": code})
        return site.write(f"wheels/{wheel.name}", wheel.read_bytes())

    old = build("own", "1.0", "old")
    site.extend("pip: [-f wheels, own]")
    site.envkiln("build")
    build("unrelated", "1.0", "other")
    site.envkiln("lock", "--check")
    old.unlink()
    build("own", rebuilt_as, "new")
    assert f"{old.name} changed" in site.envkiln("lock", "--check", status=1).stdout
    site.envkiln("build")
    assert files_of(site)["opt/conda/lib/python3.12/site-packages/own.py"] == "new"
    site.envkiln("lock", "--check")


@pytest.mark.slow
def test_so_does_a_package_that_is_rebuilt_in_a_local_channel(site, repository):
    (own := repository.part("own")).conda("tool", files={"share/tool": "old"})
    site.extend(f"channels: [{own.folder.as_uri()}/channel]\nconda: [tool]")
    site.envkiln("lock")
    rebuilt = own.conda("tool", files={"share/tool": "newer"})
    assert f"{rebuilt.name} changed" in site.envkiln("lock", "--check", status=1).stdout
    site.envkiln("lock")
    assert digest_of(rebuilt) in site.lock_file.read_text()


def test_an_older_lock_keeps_its_pins_and_the_audit_names_what_it_misread(torches, repository):
    repository.conda_python("lib", "1.0"), repository.conda("tool", depends=["lib"]), repository.wheel("dep", "1.0")
    repository.wheel("dep", "2.0")
    right = digest_of(repository.folder / "simple/lib/lib-1.0-py3-none-any.whl")
    text = project("torch", "dep") + '[tool.uv]\nconstraint-dependencies = ["dep<2"]\n'
    taking(torches, "pyproject.toml", text, f"cuda: none\nconda: [tool]\npip: ['lib==1.0 --hash=sha256:{right}']")
    locked_in_edition_2(torches)
    torches.envkiln("build", "--frozen")
    assert {"dep": "2.0", "torch": "2.10.0"}.items() <= torches.locked("pypi").items()

    def errors():
        found = json.loads(torches.start("audit", "--json").communicate()[0])["findings"]
        return {one["id"] for one in found if one["severity"] == "error" and "lock --upgrade" in one["message"]}

    faults = {"dropped-requirement", "unchecked-hash", "cuda-in-cpu-cell"}
    assert faults <= errors()
    torches.envkiln("lock", "--upgrade")
    assert torches.locked("pypi") == {"dep": "1.0", "lib": "1.0"}
    torches.envkiln("build", "--frozen")
    assert not faults & errors()
