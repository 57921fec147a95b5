"""The shipped cells and examples, built and run. With an empty cache this takes hours and 100 GB."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from envkiln import Project
from support.packages import commit
from support.workspace import CHECKOUT

pytestmark = pytest.mark.slow

CELLS = Project(CHECKOUT / "environments/matrix.yaml").cells()
CPU, CUDA = "train:pytorch2.10-py3.12-cpu", "train:pytorch1.11-py3.9-cuda11.3"
CHECKPOINT_CHECK = "PyTorch reads a checkpoint as Determined does"


@pytest.fixture
def shipped(workspace):
    for folder in ("environments", "files"):
        shutil.copytree(CHECKOUT / folder, workspace.path / folder)
    return workspace


@pytest.fixture
def task(tmp_path):
    """What Determined mounts at /run/determined: its wheel, and a name for uid 4242."""
    (folder := tmp_path / "task/etc").mkdir(parents=True)
    (folder / "passwd").write_text("someone:x:4242:4242::/run/determined:/bin/bash\n")
    download = ["pip", "download", "-q", "--no-deps", "-d", folder.parent, "determined==0.38.1"]
    subprocess.run([sys.executable, "-m", *download], check=True)
    return folder.parent


def in_task(workspace, name, task, script, status=0):
    start = """cd /run/determined; export HOME=$PWD PYTHONUSERBASE=$PWD/pythonuserbase
        pip install -q --user --no-index determined-*.whl >&2"""
    flags = ("--user", "4242:4242", "--mount", f"{task}:/run/determined")
    return workspace.shell(name, f"{start}\n{script}", *flags, status=status)


def statuses(workspace, *words):
    return {result["name"]: result["status"] for result in workspace.json("test", *words)}


@pytest.mark.parametrize("name", [cell.name for cell in CELLS])
def test_each_cell_builds_and_passes_its_checks(shipped, name):
    shipped.envkiln("build", name, "--relock-missing")
    assert statuses(shipped, name, "--profile=determined")["ssh and sftp log in as the task's user"] == "passed"
    assert "failed" not in statuses(shipped, name, "--profile=kubernetes").values()


@pytest.mark.parametrize("name", [CPU, CUDA])
def test_a_task_installs_determined_offline_and_profiles_a_training_loop(shipped, task, name):
    shipped.envkiln("build", name, "--relock-missing")
    (task / "train.py").write_text(
        "import glob, torch\n"
        "def hot_step(x): (x @ x).sum().backward()\n"
        "x = torch.ones(300, 300, requires_grad=True)\n"
        "while not any('hot_step' in open(path).read() for path in glob.glob('profiles/*.folded')):\n"
        "    for _ in range(100): hot_step(x)\n"
        "print('seen before the end')\n"
    )
    script = """python -c 'import determined, getpass; print(determined.__version__, getpass.getuser())'
        timeout 600 envkiln-profile --period 2 -- python train.py"""
    assert in_task(shipped, name, task, script).splitlines() == ["0.38.1 someone", "seen before the end"]


def trained(workspace, name, task, *arguments):
    # Determined copies the working folder into a checkpoint, so the checkpoints must lie outside it.
    (task / "model").mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("determined_trial.py"), task / "model")
    output = in_task(workspace, name, task, f"cd model; python determined_trial.py {' '.join(arguments)}")
    return json.loads(output.splitlines()[-1])


@pytest.mark.parametrize("name", [cell.name for cell in CELLS if "pytorch" in cell.frameworks])
def test_a_resumed_trial_ends_with_the_weights_of_one_that_never_stopped(shipped, task, name):
    shipped.envkiln("build", name, "--relock-missing")
    resumed = trained(shipped, name, task, "8", trained(shipped, name, task, "4")["checkpoint"])
    assert resumed["batches"] > 0
    # With no master to say how many batches are done, Determined counts a resumed trial's from 0 again.
    assert resumed["weights"] == trained(shipped, name, task, str(4 + resumed["batches"]))["weights"]
    assert statuses(shipped, name)[CHECKPOINT_CHECK] == "passed"


CRAFT = """\
import glob, os, pickle, sys, torch

class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("/run/determined/ran",)

(path,) = glob.glob(f"/run/determined/.local/**/{sys.argv[1]}/{sys.argv[2]}", recursive=True)
if path.endswith(".pth"):
    torch.save(torch.load(path) | {"more": MakesAFolder()}, path)
else:
    with open(path, "wb") as file:
        pickle.dump({"trial_id": MakesAFolder()}, file)
"""


@pytest.mark.parametrize("file", ["state_dict.pth", "trial_state.pkl"])
def test_a_trial_refuses_a_crafted_checkpoint(shipped, task, file):
    shipped.envkiln("build", CPU, "--relock-missing")
    checkpoint = trained(shipped, CPU, task, "4")["checkpoint"]
    (task / "craft.py").write_text(CRAFT)
    script = f"""python craft.py {checkpoint} {file}; cd model
        python determined_trial.py 8 {checkpoint} 2>&1 || true"""
    printed = in_task(shipped, CPU, task, script)
    assert not (task / "ran").exists() and "UnpicklingError" in printed


def test_a_program_can_still_allow_more_of_numpy(shipped):
    shipped.envkiln("build", CPU, "--relock-missing")
    script = """cd /tmp; python - <<'END'
import sys
assert not {"torch", "numpy"} & set(sys.modules)
import numpy, pickle, torch
torch.save(numpy.ones(2), "floats.pt"), torch.save(numpy.random.get_state(), "state.pt")
types = [numpy._core.multiarray._reconstruct, numpy.ndarray, numpy.dtype, numpy.dtypes.Float64DType]
with torch.serialization.safe_globals(types):
    print(torch.load("floats.pt").sum(), torch.load("state.pt")[0])
print(torch.load("state.pt")[0])
try:
    torch.load("floats.pt")
except pickle.UnpicklingError:
    print("refused")
END"""
    assert shipped.shell(CPU, script).split() == ["2.0", "MT19937", "MT19937", "refused"]


def test_with_the_safe_default_off_the_features_check_and_the_audit_fail(shipped):
    shipped.extend("env: {TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD: 1}")
    shipped.envkiln("build", CPU, "--relock-missing")
    (failure,) = (result for result in shipped.json("test", CPU, status=1) if result["status"] == "failed")
    assert "torch.load let a checkpoint call mkdir" in failure["message"]
    assert "unsafe-variable" in shipped.envkiln("audit", CPU, status=1).stdout


def test_the_11_3_cell_has_code_for_its_gpus(shipped):
    shipped.envkiln("build", CUDA, "--relock-missing")
    script = "python -c 'import torch; print(torch.version.cuda, torch._C._cuda_getArchFlags())'"
    assert re.match(r"11\.\d .*sm_70.*sm_80", shipped.shell(CUDA, script, "--user", "12345:12345"))
    kernels = shipped.json("audit", CUDA)["kernels"]
    assert [found for path, found in kernels.items() if "/horovod/" in path] == [{"sm": [70, 75, 80], "ptx": [80]}]


def nccl_stand_in(header, word):
    """NCCL's make interface and symbols, around one real kernel."""
    names = sorted(set(re.findall(r"\b(nccl[A-Z]\w+)\(", header)) - {"ncclGetErrorString"})
    code = "__global__ void twice(float* x) { x[0] *= 2; }\n"
    code += f'extern "C" const char* ncclGetErrorString(int) {{ return "{word}"; }}\n'
    code += "".join(f'extern "C" int {name}() {{ twice<<<1, 1>>>(nullptr); return 3; }}\n' for name in names)
    makefile = (
        "src.install:\n\tmkdir -p $(PREFIX)/lib $(PREFIX)/include\n"
        "\t$(CUDA_HOME)/bin/nvcc -ccbin $(CXX) $(NVCC_GENCODE) -Xcompiler -fPIC -c nccl.cu\n"
        "\t$(CUDA_HOME)/bin/nvcc -ccbin $(CXX) -shared -Xlinker -s,-soname=libnccl.so.2"
        " -o $(PREFIX)/lib/libnccl.so.2 nccl.o\n"
        "\tln -s libnccl.so.2 $(PREFIX)/lib/libnccl.so\n\tar rcs $(PREFIX)/lib/libnccl_static.a nccl.o\n"
        "\tcp include/nccl.h $(PREFIX)/include\n"
    )
    return {"include/nccl.h": header, "nccl.cu": code, "Makefile": makefile}


def test_another_nccl_commit_rebuilds_nccl_and_horovod_alone(shipped, tmp_path):
    shipped.envkiln("build", CUDA, "--relock-missing")
    header = shipped.shell(CUDA, "cat /opt/conda/include/nccl.h")
    first, second = (commit(tmp_path / "nccl", nccl_stand_in(header, word)) for word in ("first", "second"))
    fork = f"features: [horovod, nccl: {{git: {tmp_path}/nccl, ref: '{first}'}}]"
    shipped.edit(
        "1.11, features: [horovod, rdma]", f"1.11, {fork}, sources: {{horovod: {{env: {{HOROVOD_DEBUG: 1}}}}}}"
    )
    shipped.envkiln("build", CUDA)
    shipped.edit(first, second)
    made = {layer["holds"] for layer in shipped.json("build", CUDA)[0]["layers"] if not layer["reused"]}
    assert made - {"generated state", "spec and lock"} == {"nccl, from source", "horovod, from source"}
    script = """find / -xdev -type f -name 'libnccl*.so*'
        python -c 'import ctypes, glob, torch
horovod = ctypes.CDLL(glob.glob("/opt/conda/lib/*.9/site-packages/horovod/torch/*.so")[0])
horovod.ncclGetErrorString.restype = ctypes.c_char_p
print(horovod.ncclGetErrorString(0).decode())'"""
    assert shipped.shell(CUDA, script).split() == ["/usr/local/lib/libnccl.so.2", "second"]


def test_apex_builds_a_stand_ins_cuda_extension(shipped, tmp_path):
    setup = """import sys
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
for flag in ("--cpp_ext", "--cuda_ext"):
    asked = flag in sys.argv and not sys.argv.remove(flag)
extensions = [CUDAExtension("amp_C", ["amp.cu"])] if asked else []
setup(name="apex", version="0.1", ext_modules=extensions, cmdclass={"build_ext": BuildExtension})
"""
    code = """#include <Python.h>
__global__ void twice(float* x) { x[0] *= 2; }
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "amp_C"};
PyMODINIT_FUNC PyInit_amp_C() { return PyModule_Create(&module); }
"""
    commit(tmp_path / "apex", {"setup.py": setup, "amp.cu": code})
    shipped.edit("1.11, features: [horovod", f"1.11, features: [apex: {{git: {tmp_path}/apex, ref: main}}, horovod")
    shipped.envkiln("build", CUDA, "--relock-missing")
    assert shipped.shell(CUDA, "python -c 'import torch, amp_C; print(amp_C.__name__)'") == "amp_C"


def test_ddp_over_mpi_gives_the_weights_of_one_process(shipped):
    example = ("-f", "environments/examples/pytorch-mpi.yaml", "--cpu")
    shipped.envkiln("build", *example, "--relock-missing")
    assert statuses(shipped, *example)["two ranks over MPI train as one process does"] == "passed"


def test_deepspeed_takes_a_step(shipped):
    shipped.edit("2.10, features: [horovod, jit]", "2.10, features: [deepspeed]")
    shipped.envkiln("build", CPU)
    assert statuses(shipped, CPU)["DeepSpeed takes a step"] == "passed"


def test_the_classic_stacks_packages_build_on_cuda_10(shipped):
    example = ("-f", "environments/examples/determined-classic.yaml")
    shipped.envkiln("build", *example, "classic", "--relock-missing")
    script = "python -c 'import sys, torch; print(sys.version[:3], torch.version.cuda)'"
    assert shipped.shell("classic", script, *example) == "3.6 10.1"
