"""Stands in for `pip wheel` and `pip install --editable`. What it builds holds a description of the call."""

import base64
import hashlib
import os
import re
import zipfile

from calls import described, files_under, write


def main(series, *words):
    os.chdir(words[-1])
    name, version = _name_and_version()
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": f"VERSION = {version!r}\n",
        f"{name}/built.txt": described(words, files_under(".")),
        **{f"{name}/{source}.so": _compiled(source) for source in sorted(os.listdir()) if source.endswith(".cu")},
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files |= (modules := dict(_modules()))
    rows = (f"{path},{_hash_and_size(modules[path]) if path in modules else ','}" for path in files)
    files[f"{info}/RECORD"] = "".join(f"{row}\n" for row in [*rows, f"{info}/RECORD,,"])
    if "--root" in words:
        for path, text in files.items():
            write(f"{words[words.index('--root') + 1]}/opt/conda/lib/python{series}/site-packages/{path}", text)
        return
    with zipfile.ZipFile(f"{words[words.index('--wheel-dir') + 1]}/{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(zipfile.ZipInfo(path), text)


def _name_and_version():
    with open("pyproject.toml" if os.path.exists("pyproject.toml") else "setup.py") as file:
        text = file.read()
    name, version = (re.search(rf'\b{key} ?= ?"(.+?)"', text)[1] for key in ("name", "version"))
    return name.replace("-", "_"), version


def _modules():
    """Yield the files under modules/, which are copied unchanged, as a real backend copies a project's modules."""
    for path in sorted(files_under("modules")):
        with open(path) as file:
            yield path.removeprefix("modules/"), file.read()


def _hash_and_size(text):
    digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    return f"sha256={digest},{len(text.encode())}"


def _compiled(source):
    """Like PyTorch's extensions, it names targets of its own, which envkiln's nvcc must replace."""
    nvcc = f"{os.environ['CUDA_HOME']}/bin/nvcc"
    targets = ["-gencode=arch=compute_80,code=sm_80", "-gencode", "arch=compute_90a,code=sm_90a"]
    if os.spawnv(os.P_WAIT, nvcc, [nvcc, *targets, source, "-o", "/tmp/extension"]):
        raise SystemExit("nvcc failed")
    with open("/tmp/extension") as file:
        return file.read()
