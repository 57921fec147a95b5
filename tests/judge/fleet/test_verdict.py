import pytest
from hypothesis import given
from hypothesis import strategies as st

from envkiln.cuda.catalog import Catalog
from envkiln.cuda.driver import Accelerator
from envkiln.cuda.fit import Library
from envkiln.cuda.kernels import Support, support
from envkiln.cuda.requirements import is_met, refusal
from envkiln.cuda.variables import driver_requirement
from envkiln.judge.fleet.verdict import Demands, judge
from envkiln.model.editions import editions
from envkiln.spec.fleet import Node, Runtime

CATALOG = Catalog()
LIKE_NVIDIAS = "cuda>=12.4 brand=tesla,driver>=470,driver<471 brand=nvidia,driver>=535,driver<536"


def accelerator(gpu, driver):
    return Accelerator(CATALOG.gpu(gpu), driver, CATALOG.cuda_of(driver))


def judged(cuda, gpu, driver, libraries=None, runtime="docker 28", **others):
    node = Node("node", accelerator(gpu, driver), runtime=Runtime(*runtime.split()))
    return judge(Demands("linux/amd64", cuda, libraries=libraries, **others), node, CATALOG)


@pytest.mark.parametrize(
    ("sm", "code", "ptx", "level"),
    [
        (86, [80], [], Support.NATIVE),
        (80, [86], [86], Support.NONE),
        (90, [80, 86], [], Support.NONE),
        (90, [86], [50], Support.PTX),
        (120, [100], [], Support.NONE),
        (90, ["90a"], [], Support.NATIVE),
        (103, ["100a"], ["100a"], Support.NONE),
        (103, [], ["100f"], Support.PTX),
        (120, ["100f"], ["100f", "90a"], Support.NONE),
    ],
)
def test_code_runs_within_its_major_and_ptx_beyond(sm, code, ptx, level):
    assert support(sm, code, ptx) is level


@pytest.mark.parametrize(
    ("expression", "gpu", "driver", "starts"),
    [
        (LIKE_NVIDIAS, "A100", "550.54.14", True),
        (LIKE_NVIDIAS, "A100", "535.183.01", True),
        (LIKE_NVIDIAS, "A100", "545.23.06", False),
        (LIKE_NVIDIAS, "RTX 4090", "535.183.01", False),
        ("cuda>=11.10", "T4", "520", False),
        ("cuda=12.2.0", "T4", "535", True),
        ("arch>=8.0", "T4", "535", False),
        ("driver>=450.80.02", "T4", "450", True),
        ("driver>=450.80.02", "T4", "450.51.05", False),
        ("  CUDA>=9,,  ", "T4", "450", True),
        ("", "T4", "450", True),
    ],
)
def test_requirements_follow_the_container_runtime(expression, gpu, driver, starts):
    assert is_met(expression, accelerator(gpu, driver)) is starts


def test_every_requirement_counts_unless_they_are_disabled():
    t4, env = accelerator("T4", "535"), {"NVIDIA_REQUIRE_CUDA": "cuda>=11", "NVIDIA_REQUIRE_ARCH": "arch>=8"}
    assert "NVIDIA_REQUIRE_ARCH" in refusal(env, t4)
    assert refusal(env | {"NVIDIA_DISABLE_REQUIRE": "true"}, t4) is None
    assert "can't parse" in refusal({"NVIDIA_REQUIRE_CUDA": "cuda==12"}, t4)


@given(st.lists(st.sampled_from(["cuda", "brand", "driver", ">=", "<", "=", "!", "12", ".", ",", " ", "²", "\n"])))
def test_any_expression_starts_or_is_refused_by_name(parts):
    reason = refusal({"NVIDIA_REQUIRE_CUDA": "".join(parts)}, accelerator("T4", "535"))
    assert reason is None or reason.startswith("NVIDIA_REQUIRE_CUDA")


def test_our_images_start_on_exactly_the_drivers_that_run_them():
    for toolkit in CATALOG.toolkits.values():
        for other in CATALOG.toolkits.values():
            driver = other.paired_driver
            assert is_met(
                driver_requirement(toolkit.version, editions()[3]), accelerator("T4", driver)
            ) == toolkit.runs_on(driver)


def test_a_requirement_matters_only_to_runtimes_that_check_it():
    env = {"NVIDIA_REQUIRE_CUDA": "cuda>=12.4"}
    assert judged("12.4", "A100", "535", [], env=env).verdict == "wont-run"
    assert judged("12.4", "A100", "535", [], "apptainer", env=env).verdict == "runs"


def test_ptx_needs_the_paired_driver():
    libraries = [Library("/lib/libtorch_cuda.so", [80], [80], True)]
    assert judged("12.4", "H100", "550", libraries).verdict == "ptx"
    verdict, reason, _ = judged("12.4", "H100", "535", libraries)
    assert verdict == "wont-run"
    assert "libtorch_cuda" in reason
    assert "driver 550" in reason


def test_an_optional_library_is_a_remark_and_an_essential_one_decides():
    main, sparse = Library("/libmain.so", [70], [], True), Library("/libsparse.so.0", [80], [], False)
    verdict, reason, _ = judged("12.4", "V100", "550", [main, sparse])
    assert verdict == "runs"
    assert "libsparse" in reason
    assert judged("12.4", "V100", "550", [main, sparse._replace(is_essential=True)]).verdict == "wont-run"


@pytest.mark.parametrize(
    ("runtime", "verdict"), [("docker 20.10", "wont-run"), ("docker 23", "runs"), ("enroot", "runs")]
)
def test_zstd_needs_a_runtime_that_reads_it(runtime, verdict):
    assert judged(None, "T4", "535", runtime=runtime, is_zstd=True).verdict == verdict


def test_what_is_not_known_is_no_pass():
    assert judged("12.4", "A100", "550").verdict == "unknown"
    assert judged("19.0", "A100", "900", []).verdict == "unknown"


@pytest.mark.parametrize(("driver", "verdict"), [("550", "wont-run"), ("900", "unknown")])
def test_an_unknown_toolkit_is_refused_only_by_a_driver_that_is_known_to_be_older(driver, verdict):
    assert judged("19.0", "A100", driver, [], env={"NVIDIA_REQUIRE_CUDA": "cuda>=19.0"}).verdict == verdict


@pytest.mark.parametrize(("gpu", "driver", "reason"), [("V100", "590", "last driver"), ("B200", "535", "needs driver")])
def test_nothing_runs_where_the_driver_cannot_drive_the_gpu(gpu, driver, reason):
    judgement = judged("12.4", gpu, driver, [Library("/libtorch_cuda.so", [70, 100], [], True)])
    assert judgement.verdict == "wont-run" and reason in judgement.reason
