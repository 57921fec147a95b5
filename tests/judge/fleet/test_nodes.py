import shutil
from dataclasses import replace

import pytest

from envkiln import InputError, Project
from envkiln.cuda.catalog import Catalog
from envkiln.model.editions import editions, newest_edition
from envkiln.spec.fleet import read_fleet
from envkiln.spec.sm import fleet_sm
from support.workspace import CHECKOUT


@pytest.fixture
def fleet_of(tmp_path):
    def read(text):
        (tmp_path / "fleet.yaml").write_bytes(text.encode())
        return read_fleet(tmp_path / "fleet.yaml")

    return read


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("a100", "A100"),
        ("NVIDIA A100-SXM4-80GB", "A100"),
        ("NVIDIA A10", "A10"),
        ("NVIDIA A10G", "A10G"),
        ("Tesla V100-PCIE-32GB", "V100"),
        ("nvidia-tesla-t4", "T4"),
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("NVIDIA GH200 480GB", "GH200"),
        ("NVIDIA GeForce RTX 4090", "RTX 4090"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX PRO 6000"),
    ],
)
def test_gpus_are_found_as_nvidia_smi_and_clouds_name_them(typed, name):
    assert Catalog().gpu(typed).name == name


@pytest.mark.parametrize(
    ("instance", "gpu", "architecture"),
    [
        ("p4d.24xlarge", "A100", "amd64"),
        ("p5", "H100", "amd64"),
        ("p5en.48xlarge", "H200", "amd64"),
        ("g5g.xlarge", "T4G", "arm64"),
        ("p6e-gb200.36xlarge", "GB200", "arm64"),
        ("a3-ultragpu-8g", "H200", "amd64"),
        ("a3-megagpu-8g", "H100", "amd64"),
        ("c7gn.large", None, "arm64"),
        ("m6i.4xlarge", None, "amd64"),
        ("t2a-standard-4", None, "arm64"),
        ("n2d-standard-4", None, "amd64"),
    ],
)
def test_an_instance_type_gives_the_gpu_and_the_cpu(instance, gpu, architecture):
    found = Catalog().instance(instance)
    assert (found.gpu and found.gpu.name, found.platform.architecture) == (gpu, architecture)


def test_users_add_and_override_facts(fleet_of):
    fleet = fleet_of(
        "nodes:\n  new: {instance: box-1, driver: 700.10}\n  old: {gpu: T4, driver: 470}\n"
        "gpus: {Z9: {sm: 150, cpu: aarch64}, t4: {sm: 72}}\ninstances: {box-*: {gpu: Z9}}\n"
        "toolkits: {15.0: {paired_driver: 700.10, sm: [80, 150]}}\n"
    )
    new, old = fleet.nodes
    assert (new.accelerator.sm, new.accelerator.cuda, new.platform.name) == (150, "15.0", "linux/arm64")
    assert (new.accelerator.driver, old.accelerator.sm, old.accelerator.cuda) == ("700.10", 72, "11.4")


def test_a_file_from_windows_reads_the_same(fleet_of):
    text = "nodes:\n  a:\n    gpu: A100\n    driver: 535.183.01\n  b:\n"
    assert fleet_of("\ufeff" + text.replace("\n", "\r\n")).nodes == fleet_of(text).nodes


@pytest.mark.parametrize(
    ("entry", "cause", "hint"),
    [
        ("{gpu: A1000x, driver: 535}", "unknown GPU 'A1000x'", "'A100'"),
        ("{gpu: A100}", "a GPU and no driver", "nvidia-smi"),
        ("{driver: 535}", "a driver and no GPU", "gpu"),
        ("{gpu: A100, driver: 12.2}", "not a driver's version", "535.183.01"),
        ("{gpu: A100, driver: 5350}", "not a driver's version", "535.183.01"),
        ("{gpus: A100}", "unknown key 'gpus'", "'gpu'"),
        ("{instance: z9.large}", "unknown instance type", "instances"),
        ("{instance: p3.2xlarge, gpu: A100, driver: 535}", "has the V100", "remove `gpu`"),
        ("{gpu: GH200, cpu: x86_64, driver: 535}", "does not have an x86_64 CPU", "remove `cpu`"),
        ("{runtime: dokcer}", "unknown runtime", "'docker'"),
    ],
)
def test_mistakes_are_named_with_their_line(fleet_of, entry, cause, hint):
    with pytest.raises(InputError) as raised:
        fleet_of(f"nodes:\n  fine: {{}}\n  wrong: {entry}\n")
    assert cause in raised.value.cause
    assert hint in raised.value.hint
    assert raised.value.origin.line == 3


def test_a_driver_that_cannot_drive_its_gpu_is_doubted(fleet_of):
    fleet = fleet_of("nodes: {a: {gpu: H100, driver: 470}, b: {gpu: K80, driver: 535}, c: {gpu: T4, driver: 470}}")
    assert [doubt.partition(":")[0] for doubt in fleet.doubts] == ["node a", "node b"]


def targets(folder, cuda, *, edition=3, platform="linux/amd64"):
    (matrix := folder / "matrix.yaml").write_text(
        f"environments: {{it: {{python: 3.12, cuda: {cuda}, platform: {platform}}}}}"
    )
    return fleet_sm(Project(matrix).cell("it").in_edition(edition))


@pytest.mark.parametrize(("cuda", "sm"), [("11.3", (70, 75, 80)), ("12.4", (70, 75, 80, 90)), ("13.0", (75, 80, 90))])
def test_source_builds_target_the_shipped_fleet(tmp_path, cuda, sm):
    shutil.copy(CHECKOUT / "environments/fleet.yaml", tmp_path)
    assert targets(tmp_path, cuda) == sm


def test_a_gpu_newer_than_the_toolkit_gets_its_family_s_code(fleet_of, tmp_path):
    assert targets(tmp_path, "12.8") == ()
    fleet_of("nodes: {a: {gpu: L4, driver: 580}, b: {gpu: B300, driver: 580}, c: {gpu: GH200, driver: 580}}")
    assert [targets(tmp_path, cuda) for cuda in ("11.3", "12.8", "12.9")] == [(86,), (89, 100), (89, 103)]
    assert targets(tmp_path, "12.8", platform="linux/arm64") == (90,)


def test_rubin_is_compiled_for_from_edition_3_and_an_earlier_one_asks_for_its_sm(fleet_of, tmp_path):
    nodes = "nodes: {a: {instance: p7-rubin.48xlarge, driver: 620}, b: {instance: c4n-standard-4}}\n"
    assert fleet_of(nodes).nodes[0].accelerator.sm == 107
    assert [targets(tmp_path, cuda) for cuda in ("13.3", "13.4", "13.5")] == [(100,), (107,), (107,)]
    with pytest.raises(InputError, match=r"edition 2 can't tell which GPUs .*: unknown instance type 'p7-rubin"):
        targets(tmp_path, "13.3", edition=2)
    fleet_of(nodes + "instances: {p7-rubin.*: {gpu: Rubin}}\ngpus: {Rubin: {sm: 100}}")
    assert targets(tmp_path, "13.3", edition=2) == (100,)


def test_the_catalog_agrees_with_what_the_newest_edition_compiles_for():
    """The catalog may know more."""
    known, compiled = Catalog(), Catalog(editions()[newest_edition()].hardware)
    for gpu in compiled.gpus:
        assert (known.gpu(gpu.name).sm, known.gpu(gpu.name).platform) == (gpu.sm, gpu.platform)
    for version, toolkit in compiled.toolkits.items():
        assert replace(toolkit, paired_driver="", lowest_driver="", later_sm=None) == replace(
            known.toolkit(version), paired_driver="", lowest_driver="", later_sm=None
        )
