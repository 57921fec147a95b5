"""The reading of fat binaries, against NVIDIA's own tools."""

import subprocess
import sys

import pytest

from envkiln.image.layout import Layout
from support.images import binary_at, blob_of, image_of
from support.workspace import CHECKOUT

pytestmark = [pytest.mark.slow, pytest.mark.needs("cuobjdump", "ptxas", "fatbinary")]


def compiled(folder, code, ptx, *flags, body=".visible .entry k() { ret; }"):
    images = []
    for target in {*code, *ptx}:
        (folder / f"{target}.ptx").write_text(f".version 8.8\n.target sm_{target}\n.address_size 64\n{body}\n")
        subprocess.run(["ptxas", f"-arch=sm_{target}", f"{target}.ptx", "-o", f"{target}.elf"], cwd=folder, check=True)
    for kind, targets in (("elf", code), ("ptx", ptx)):
        images += [f"--image3=kind={kind},sm={target},file={target}.{kind}" for target in targets]
    subprocess.run(["fatbinary", "--create=out", *flags, *images], cwd=folder, check=True)
    return (folder / "out").read_bytes()


def test_the_lists_equal_cuobjdumps(root, tmp_path, monkeypatch):
    plain = root.cuda_library("/lib/a.so", compiled(tmp_path, ["75", "90a"], ["80"]), compiled(tmp_path, ["120"], []))
    packed = root.cuda_library("/lib/b.so", compiled(tmp_path, ["100f"], ["100f"], "--compress-all"))
    empty = root.cuda_library("/lib/c.so", compiled(tmp_path, ["75"], [], body=""))
    Layout(tmp_path / "oci").put("cuda", image_of([blob_of(tmp_path, root.tar())]))
    monkeypatch.setenv("ENVKILN_CACHE", str(tmp_path / "cache"))
    command = [sys.executable, CHECKOUT / "scripts/check_kernels.py", f"oci:{tmp_path}/oci"]
    assert subprocess.check_output(command, text=True).endswith("3 with GPU code, 0 different\n")

    kernels = [binary_at(path).kernels for path in (plain, packed, empty)]
    assert [library.code_targets for library in kernels] == [("75", "90a", "120"), ("100",), ("75",)]
    assert [library.ptx_targets for library in kernels] == [("80",), ("100f",), ()]
    assert [library.has_functions for library in kernels] == [True, True, False]
