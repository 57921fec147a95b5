"""A CUDA cell gets the NVIDIA libraries that its wheels load, where the loader will find them."""

import pytest

from support.images import Root, fatbin, opening
from support.made_up import in_edition
from support.stacks import COMPILED, conda_cudas, library, linking, torch_wheel

IN_A_WHEEL = "/opt/conda/lib/python3.12/site-packages/nvidia/cublas/lib"


@pytest.fixture
def engine(made_up, repository, tmp_path):
    """Publishes a release of a wheel whose kernels' library opens some names."""
    conda_cudas(repository)
    for cuda in ("12.4", "12.8", "13.0"):
        repository.conda("libcublas", f"{cuda}.1", depends=[f"cuda-version {cuda}.*"])
    repository.wheel("nvidia_cublas_cu12", "12.8.1", {"nvidia/cublas/lib/libcublas.so.12": library()})

    def publish(version, *names, flags=(), requires=()):
        built = Root(tmp_path / "root").library("libengine.so", opening(names, fatbin([80])), *flags)
        repository.wheel(
            "engine", version, {"engine/libengine.so": built.read_bytes()}, tag=COMPILED, requires=requires
        )

    publish("1.0", "libcublas.so.11")
    publish("2.0", "libcublas.so.12", "libnccl.so.2", "libcuda.so.1")
    return publish


def locked(workspace, keys):
    workspace.extend(keys)
    notes = workspace.envkiln("lock", "-v").stdout
    project = workspace.project
    return notes, project.locks.read(project.cells()[0]).needed_variables.get("LD_LIBRARY_PATH")


def test_condas_library_for_the_cells_cuda_is_added_and_stays_only_while_it_is_needed(made_up, engine):
    notes, path = locked(made_up, "cuda: 12.4\npip: [engine]")
    assert (made_up.locked("conda")["libcublas"], path) == ("12.4.1", None)
    assert "libcublas is added, since engine needs libcublas.so.12" in notes and "add `conda: [nccl]`" in notes
    made_up.edit("pip: [engine]", "pip: []")
    made_up.envkiln("lock")
    assert "libcublas" not in made_up.locked("conda")


def test_a_cpu_cell_gets_nothing(made_up, engine):
    assert "libcublas" not in locked(made_up, "pip: [engine]")[0] + made_up.lock_file.read_text()


def test_an_older_cuda_gets_the_release_that_opens_its_libraries(made_up, engine):
    locked(made_up, "cuda: 11.8\npip: [engine]")
    assert made_up.locked("pypi") == {"engine": "1.0"}


def test_a_pin_that_no_library_fits_still_locks_and_says_so(made_up, engine):
    assert "may be built for another CUDA" in locked(made_up, "cuda: 11.8\npip: [engine==2.0]")[0]


def test_a_later_cuda_gets_nvidias_wheel_on_the_loaders_path(made_up, engine):
    assert locked(made_up, "cuda: 13.0\npip: [engine]")[1] == IN_A_WHEEL
    assert made_up.locked("pypi") == {"engine": "2.0", "nvidia-cublas-cu12": "12.8.1"}
    made_up.envkiln("build")
    project = made_up.project
    assert project.images.last(project.cells()[0]).env["LD_LIBRARY_PATH"] == f"/usr/local/nvidia/lib64:{IN_A_WHEEL}"


def test_pip_exclude_keeps_the_wheel_out(made_up, engine):
    notes, _ = locked(made_up, "cuda: 13.0\npip: [engine]\npip_exclude: [nvidia-cublas-cu12]")
    assert "no cuBLAS 12 is compatible" in notes and made_up.locked("pypi") == {"engine": "2.0"}


@pytest.mark.parametrize(("requires", "path"), [([], IN_A_WHEEL), (["torch"], None)])
def test_a_frameworks_copy_is_shared(made_up, engine, repository, requires, path):
    torch_wheel(repository, "2.9.0", "12.8")
    repository.wheel("torch", "2.10.0", requires=["nvidia-cuda-runtime-cu12==12.8.1", "nvidia-cublas-cu12"])
    engine("3.0", "libcublas.so.12", requires=requires)
    assert locked(made_up, "cuda: 12.8\npip: [engine, torch]")[1] == path
    assert "libcublas" not in made_up.locked("conda")


def test_conda_has_the_older_cudnn_that_cant_lie_beside_torchs_wheel_of_it(made_up, engine, repository):
    repository.wheel("torch", "2.10.0", requires=["nvidia-cudnn-cu12==9.1", "nvidia-cublas-cu12"])
    for version in ("8.9", "9.1"):
        repository.conda("cudnn", version)
        repository.wheel("nvidia_cudnn_cu12", version, {f"nvidia/cudnn/lib/libcudnn.so.{version[0]}": library()})
    engine("3.0", "libcudnn.so.8")
    locked(made_up, "cuda: 12.8\npip: [engine, torch]")
    assert (made_up.locked("conda")["cudnn"], made_up.locked("pypi")["nvidia-cudnn-cu12"]) == ("8.9", "9.1")


def test_a_binary_with_a_runpath_is_shown_the_toolkits_own_folder(made_up, engine):
    engine("3.0", "libcublas.so.12", flags=["-Wl,--enable-new-dtags,-rpath,/build"])
    assert locked(made_up, "cuda: 12.8\npip: [engine]")[1] == "/opt/conda/targets/x86_64-linux/lib"


def test_of_linked_builds_for_several_cudas_the_cells_counts_and_an_optional_part_does_not(made_up, engine, repository):
    files = {f"many/lib{cuda}.so": library(f"libcublas.so.{cuda}") for cuda in (11, 12, 13)}
    files["many/tensorrt.so"] = library("libnvinfer.so.10", "libcudnn.so.9")
    repository.wheel("many", "1.0", files, tag=COMPILED)
    linking(repository, "plain", "1.0", "libcuda.so.1")
    notes, _ = locked(made_up, "cuda: 13.0\npip: [many, plain]")
    assert made_up.locked("conda")["libcublas"] == "13.0.1" and notes.count("note: lib") == 1 and "cudnn" not in notes


def test_a_released_edition_is_only_told(made_up, engine):
    made_up.extend("cuda: 12.8")
    in_edition(made_up, 2)
    assert "engine needs libcublas.so.12; to add it" in locked(made_up, "pip: [engine]")[0]
    assert "libcublas" not in made_up.locked("conda")
    made_up.envkiln("lock", "--upgrade", "--update", "engine")
    assert "libcublas" in made_up.locked("conda")


# dlopen searches by the run paths of its caller, so this asks the loader for the folders of the wheel's own library.
_OPENS = """
import ctypes, ctranslate2, os, struct
path = next(line.split()[-1] for line in open("/proc/self/maps") if "/libctranslate2" in line)
handle, loader, info = ctypes.c_void_p(ctypes.CDLL(path)._handle), ctypes.CDLL(None), ctypes.create_string_buffer(9999)
assert loader.dlinfo(handle, 5, info) == 0 and loader.dlinfo(handle, 4, info) == 0
count = struct.unpack_from("I", info, 8)[0]
folders = [ctypes.string_at(struct.unpack_from("P", info, 16 + 16 * n)[0]).decode() for n in range(count)]
found = next(one for folder in folders if os.path.exists(one := folder + "/libcublas.so.12"))
version = ctypes.c_int()
assert ctypes.CDLL(found).cublasGetProperty(0, ctypes.byref(version)) == 0 and version.value == 12
print(found)
"""


@pytest.mark.slow
@pytest.mark.mirrors
@pytest.mark.parametrize("cuda", ["12.8", "13.0"])
def test_faster_whisper_finds_cublas(workspace, cuda):
    keys = f"python: 3.12, cuda: '{cuda}', conda_cli: false, bytecode: false, pip: [faster-whisper]"
    workspace.write("matrix.yaml", f"environments:\n  real: {{{keys}}}\n")
    workspace.write("fleet.yaml", "nodes: {a100: {gpu: A100, driver: 580}}")
    workspace.envkiln("build")
    workspace.envkiln("run", "real", "--user", "12345", "--", "python", "-c", _OPENS)
    workspace.envkiln("audit")
    workspace.envkiln("check")
