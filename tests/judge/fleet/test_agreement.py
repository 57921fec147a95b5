"""`check` and `audit` say the same of a built image on a node."""

import random
import re

from envkiln.cuda.catalog import Catalog
from support.gpu_cells import put_built

CATALOG = Catalog()
# A cell's CUDA, its variables, its library's machine code and PTX, and the CUDA runtime that it holds.
IMAGES = [
    ("10.2", "", [37, 70], [70], None),
    ("11.3", "", [37, 60, 70, 80], [80], None),
    ("11.8", "NVIDIA_REQUIRE_CUDA: 'cuda>=11.8 brand=tesla,driver>=470,driver<471'", [70, 90], [], None),
    ("12.4", "NVIDIA_REQUIRE_CUDA: cuda>=12.4", [70, 80, "90a", 100], [80], None),
    ("12.6", "", [70], [70], "12.1.105"),
    ("12.9", "", [70], [70], "12"),
    ("13.0", "NVIDIA_DISABLE_REQUIRE: 1", [70, 80, 100], ["100f"], None),
    ("19.0", "", [80, 90], [90], None),
]


def random_nodes(count):
    chance = random.Random(1)
    gpus = [gpu.name for gpu in CATALOG.gpus if not gpu.platform]
    edges = ((toolkit.paired_driver, toolkit.lowest_driver) for toolkit in CATALOG.toolkits.values())
    drivers = sorted({driver for pair in edges for driver in pair})
    for number in range(count):
        runtime = chance.choice(["docker 28", "apptainer"])
        yield f"  n{number}: {{gpu: {chance.choice(gpus)}, driver: {chance.choice(drivers)}, runtime: {runtime}}}"


def by_audit(findings):
    names = {finding.id for finding in findings if finding.severity != "note"}
    return "wont-run" if names - {"gpu-through-ptx"} else "ptx" if names else "runs"


def test_both_commands_agree_over_drivers_toolkits_and_gpus(workspace):
    cells = [f"      - {{python: 3.9, cuda: {cuda}, env: {{{env}}}}}" for cuda, env, *_ in IMAGES]
    workspace.write("matrix.yaml", "\n".join(["environments:\n  a:\n    include:", *cells]))
    workspace.write("fleet.yaml", "\n".join(["nodes:", *random_nodes(150)]))
    for cuda, _, code, ptx, runtime in IMAGES:
        put_built(workspace, f"a:py3.9-cuda{cuda}", code, ptx, runtime)
    project = workspace.project
    findings = {}
    for name, _, audit in project.audit([]):
        for finding in audit.findings:
            if node := re.match(r"on node type (\w+),", finding.problem):
                findings.setdefault((name, node[1]), []).append(finding)

    verdicts = project.check(project.cells()).verdicts
    differences = []
    for judged in verdicts:
        audited = by_audit(findings.get((judged.cell.name, judged.node.name), ()))
        # Of a toolkit that it doesn't know, `check` never says that it runs.
        agreeing = ("runs", "ptx") if judged.verdict == "unknown" else (judged.verdict,)
        if audited not in agreeing:
            differences.append(f"{judged.cell.name} on {judged.node}: {judged.reason}, but the audit says {audited}")
    assert differences == []
    assert {judged.verdict for judged in verdicts} == {"runs", "ptx", "wont-run", "unknown"}
    assert {finding.id for found in findings.values() for finding in found} == {
        "container-refused",
        "driver-too-old",
        "gpu-through-ptx",
        "gpu-unsupported",
        "wrong-driver",
    }
