#!/usr/bin/env python3
"""Compares the predictions of `audit` and `check` with this host's first GPU, using one kernel built in many ways.

Usage: scripts/check_verdicts.py

The script needs the GPU's driver, and nvcc on PATH.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from envkiln.base.archives.folder import read_file
from envkiln.base.archives.tar import tar_chunks
from envkiln.base.process import output_of
from envkiln.image.oci import Image
from envkiln.judge.audit.auditor import audit_image
from envkiln.judge.fleet.verdict import Demands, Verdict, judge
from envkiln.layers.compress import write_blob
from envkiln.spec.fleet import Fleet, read_fleet
from envkiln.store.cache import Cache

PROGRAM = """
__device__ int answer;
__global__ void find() { answer = 42; }
int main() {
  int found = 0;
  find<<<1, 1>>>();
  cudaMemcpyFromSymbol(&found, answer, sizeof found);
  return found != 42;
}
"""
FINDINGS = {"gpu-unsupported": Verdict.WONT_RUN, "gpu-through-ptx": Verdict.PTX}


def this_host(folder: Path) -> Fleet:
    query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    gpu, driver = output_of(query).strip().split(", ")
    (path := folder / "fleet.yaml").write_text(json.dumps({"nodes": {"here": {"gpu": gpu, "driver": driver}}}))
    return read_fleet(path)


def ways_to_build() -> Iterator[list[str]]:
    """Yield nvcc flags for machine code, for PTX, and for both compressed, for each target in nvcc's help."""
    targets = set(re.findall(r"'sm_(\d+[af]?)'", output_of(["nvcc", "--help"])))
    for target in sorted(targets, key=lambda target: (int(target.rstrip("af")), target)):
        arch = f"-gencode=arch=compute_{target}"
        yield [f"{arch},code=sm_{target}"]
        yield [f"{arch},code=compute_{target}"]
        yield [f"{arch},code=[sm_{target},compute_{target}]", "-Xfatbin=-compress-all"]


def observed(*command: str | Path) -> Verdict:
    for verdict, switch in ((Verdict.RUNS, "1"), (Verdict.PTX, "0")):
        env = {**os.environ, "CUDA_DISABLE_PTX_JIT": switch, "CUDA_CACHE_DISABLE": "1"}
        if subprocess.run(command, env=env, capture_output=True).returncode == 0:
            return verdict
    return Verdict.WONT_RUN


def predicted(binary: Path, cuda: str, fleet: Fleet, cache: Cache) -> tuple[Verdict, Verdict]:
    """Return the verdicts that `audit` and `check` give for an image that contains only `binary`."""
    tree = {f"opt/{binary.name}": read_file(binary)}
    with ThreadPoolExecutor(1) as pool:
        layer = write_blob(binary.with_suffix(".layer"), tar_chunks(tree), "gzip", 1, pool, 1)
    image = Image({"os": "linux", "architecture": fleet.nodes[0].platform.architecture}, (layer,))
    audit = audit_image(image, cache, fleet=fleet)
    by_audit = next((FINDINGS[finding.id] for finding in audit.findings if finding.id in FINDINGS), Verdict.RUNS)
    demands = Demands(image.platform, cuda, libraries=audit.libraries)
    return by_audit, judge(demands, fleet.nodes[0], fleet.catalog).verdict


def main() -> int:
    cuda = re.findall(r"release ([\d.]+)", output_of(["nvcc", "--version"]))[0]
    wrong, ways = 0, list(ways_to_build())
    with TemporaryDirectory() as name:
        fleet, cache = this_host(folder := Path(name)), Cache(folder / "cache")
        (source := folder / "program.cu").write_text(PROGRAM)
        for flags in ways:
            output_of(["nvcc", *flags, "-o", program := folder / "program", source])
            by_gpu, (by_audit, by_check) = observed(program), predicted(program, cuda, fleet, cache)
            wrong += not by_gpu == by_audit == by_check
            print(f"{' '.join(flags):80} GPU: {by_gpu:9} audit: {by_audit:9} check: {by_check}")
    print(f"{len(ways)} builds by nvcc {cuda} on {fleet.nodes[0].accelerator}: {wrong} judged wrongly")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
