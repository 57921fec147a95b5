"""The made-up conda-forge. Many packages have real names, since envkiln goes by names."""

import struct
from pathlib import Path

from released.golden.made_up.archives import LARGE, MEDIUM, PLACEHOLDER, SOURCE_DATE, Link, conda, metadata, stand_in

# Features and imported files name these, and need nothing of them.
_NATIVE = """
    cuda-cccl cuda-cudart-dev cuda-cudart-static cuda-driver-dev cuda-libraries-dev cuda-profiler-api google-cloud-sdk
    libcublas-dev libcusolver-dev libcusparse-dev nccl ninja openmpi py-spy ucx
"""
_FOR_PYTHON = "jupyterhub-singleuser jupyterlab mpi4py pip pytorch-ignite setuptools"
_SITE = "lib/python3.12/site-packages"

# Each script says whether it sees its package's other files. envkiln hides them if it knows all scripts of an image.
_ACTIVATE_XML = """\
export XML_CATALOG_FILES=file://$CONDA_PREFIX/etc/xml/catalog CONDA_BACKUP_XML=left-out
if [ -e "$CONDA_PREFIX/etc/xml/catalog" ]; then export XML_FILES=seen; else export XML_FILES=hidden; fi
"""
_LINK_TOOLKIT = """\
echo "a licence" >>"$PREFIX/.messages.txt"
if [ -e "$PREFIX/lib/libcudart.so" ]; then files=seen; else files=hidden; fi
echo "$PKG_NAME $PKG_VERSION $PKG_BUILDNUM, files $files" >/etc/cudatoolkit-linked
"""
_LINK_LOADERS = """\
cat "$PREFIX"/lib/loaders/*.loader >"$PREFIX/lib/loaders.cache"
echo "linked $PKG_NAME $PKG_VERSION $PKG_BUILDNUM" >>"$PREFIX/lib/loaders.cache"
mkdir -p "$PREFIX/var/cache/fontconfig"
echo "$RANDOM$RANDOM" >"$PREFIX/var/cache/fontconfig/fonts"
"""
_ACTIVATE_LOADERS = (
    'if [ -e "$CONDA_PREFIX/lib/loaders/png.loader" ]; then export LOADERS=$CONDA_PREFIX/lib/loaders; fi\n'
)


def conda_packages():
    yield from _pythons()
    yield from _cuda()
    yield from _frameworks()
    yield from _with_scripts()
    files = {
        "site-packages/commands/__init__.py": "def main():\n    pass\n",
        "site-packages/commands/bad_syntax.py": "def (:\n",
        "site-packages/commands/unordered.py": "def is_empty(value):\n    return value in {None, 0}\n",
        "python-scripts/commands-script": f"#!{PLACEHOLDER}/bin/python\n",
    }
    yield _for_any_python("commands", files=files, entry_points=["do-it = commands:main"], bzip2=True)
    files = {
        "lib/librelocated.so.1": f"binary\0{PLACEHOLDER}/lib:{PLACEHOLDER}/more\0end",
        "lib/librelocated.so": Link("librelocated.so.1"),
        "lib/pkgconfig/relocated.pc": f"prefix={PLACEHOLDER}\n",
        "share/clash.txt": "conda's\n",
    }
    yield conda("relocated", files=files, padding=MEDIUM)
    yield conda("mkl", "2024.0", padding=LARGE)
    yield conda("scipy", "1.14.0", _with_bytecode("scipy", "1.14.0"), depends=["python 3.12.*"], padding=LARGE)
    yield _for_any_python("numpy", "1.26.4", padding=MEDIUM)
    yield conda("conda", "25.1", {"bin/conda": f"#!{PLACEHOLDER}/bin/python\n"}, depends=["python", "yaml 1.*"])
    yield from (conda("yaml", version) for version in ("1.0", "2.0"))
    yield conda("ca-certificates", files={"ssl/cacert.pem": Path(__file__).with_name("public-root.pem").read_text()})
    paths = ("include/made-up.h", "lib/libmade-up.a", "lib/libmade-up.so", "share/doc/LICENSE", "share/man/made-up.1")
    yield conda("with-headers", files=dict.fromkeys(paths, "Made up.\n"))
    yield conda("libhwloc", build="cuda_0")
    yield from map(conda, _NATIVE.split())
    yield from map(_for_any_python, _FOR_PYTHON.split())


def _pythons():
    for series, padding in (("3.6", 0), ("3.10", 0), ("3.12", LARGE)):
        files = {
            f"bin/python{series}": stand_in(f"python {series}"),
            "bin/python": Link(f"python{series}"),
            f"lib/python{series}/os.py": "sep = '/'\n",
        }
        yield conda("python", f"{series}.1", files, padding=padding)


def _cuda():
    for version in ("10.2", "11.2", "11.8"):
        files = {"lib/libcudart.so": version, "bin/.cudatoolkit-post-link.sh": _LINK_TOOLKIT}
        yield conda("cudatoolkit", version, files, padding=LARGE if version == "11.8" else 0)
    for version in ("12.1", "12.4", "12.8", "13.0", "13.4"):
        needs = [f"cuda-version {version}.*"]
        yield conda("cuda-version", version)
        yield conda("cuda-cudart", version, depends=needs)
        files = {"bin/nvcc": stand_in("compiler"), "targets/x86_64-linux/lib/stubs/libcuda.so": version}
        yield conda("cuda-nvcc-impl", version, files, depends=needs)
    yield conda("libcublas", "12.4", padding=LARGE)


def _frameworks():
    yield conda("libtorch", "2.6.0", depends=["libcublas", "mkl"], padding=LARGE)
    for version, python, build, needs in (
        ("1.6.0", "3.6", "cuda102", ["cudatoolkit 10.2.*"]),
        ("2.2.0", "3.10", "cuda121", ["cuda-version 12.1.*"]),
        ("2.5.0", "3.12", "cuda118", ["cudatoolkit 11.8.*"]),
        ("2.6.0", "3.12", "cuda124", ["cuda-version 12.4.*", "libtorch"]),
    ):
        files = _distribution("torch", version, f"lib/python{python}/site-packages")
        needs, padding = [f"python {python}.*", *needs], LARGE if version == "2.5.0" else 0
        yield conda("pytorch", version, files, build=f"{build}_0", depends=needs, padding=padding)
    files = _distribution("jaxlib", "0.6.0", _SITE)
    yield conda("jaxlib", "0.6.0", files, build="cuda134_0", depends=["python 3.12.*"], padding=LARGE)
    yield _for_any_python("jax", "0.6.0", depends=["jaxlib"])


def _with_scripts():
    """Of these, model/facts/conda-scripts.yaml had only libxml2 when editions 1 and 2 were released."""
    yield conda("libxml2", files={"etc/xml/catalog": "none\n", "etc/conda/activate.d/libxml2.sh": _ACTIVATE_XML})
    files = {
        "lib/loaders/png.loader": "png\n",
        "bin/.loaders-post-link.sh": _LINK_LOADERS,
        "etc/conda/activate.d/loaders.sh": _ACTIVATE_LOADERS,
        "etc/conda/env_vars.d/loaders.json": '{"LOADERS_DECLARED": 1}',
    }
    yield conda("loaders", "2.0", files, bzip2=True)
    files = {"bin/.after-loaders-post-link.sh": 'echo "linked $PKG_NAME" >>"$PREFIX/lib/loaders.cache"\n'}
    yield conda("after-loaders", files=files, depends=["loaders"])


def _for_any_python(name, version="1.0", *, files=None, depends=(), entry_points=(), **options):
    files = _distribution(name, version, "site-packages") | (files or {})
    return conda(name, version, files, depends=["python", *depends], entry_points=entry_points, **options)


def _distribution(name, version, folder):
    module = name.replace("-", "_")
    return {
        f"{folder}/{module}/__init__.py": f"VERSION = {version!r}\n",
        f"{folder}/{module}-{version}.dist-info/METADATA": metadata(name, version),
    }


def _with_bytecode(name, version):
    """The package brings bytecode for two modules, and that of the second is older than its source."""
    files, source = _distribution(name, version, _SITE), "VALUE = 1\n"
    for module, date in (("fresh", SOURCE_DATE), ("outdated", SOURCE_DATE - 1)):
        header = struct.pack("<4sIII", b"py\r\n", 0, date, len(source))
        files[f"{_SITE}/{name}/{module}.py"] = source
        files[f"{_SITE}/{name}/__pycache__/{module}.cpython-312.pyc"] = header + b"the package's own\n"
    return files
