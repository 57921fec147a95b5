"""Asks a build backend for a project's metadata (PEP 517). This script runs in the sandbox, on the cell's Python.

It writes the backend's extra requirements to /tmp/asked.json, and then writes /tmp/METADATA. It must run on Python 3.6.
If ENVKILN_BUILDS_A_WHEEL is set, it gets the metadata by building a wheel, which proves that the project builds.
"""

import glob
import importlib
import importlib.machinery
import json
import os
import shutil
import sys
import zipfile
from typing import Any
from unittest import mock


class PretendTorch:
    """An import hook that fakes torch.

    A setup.py imports torch only for compiler options, and the real one is gigabytes.
    """

    def find_spec(self, name: str, *_: object) -> Any:
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, is_package=True) if name.split(".")[0] == "torch" else None

    def create_module(self, _: object) -> Any:
        from setuptools import Extension
        from setuptools.command.build_ext import build_ext

        def extension(name: str, sources: Any, *_: object, **__: object) -> Any:
            return Extension(name, [str(source) for source in sources])

        builder = type("BuildExtension", (build_ext,), {"with_options": classmethod(lambda cls, **_: cls)})
        module = mock.MagicMock(CUDAExtension=extension, CppExtension=extension, BuildExtension=builder, CUDA_HOME=None)
        module.configure_mock(__version__="2.0.0", **{"version.hip": None, "cuda.is_available.return_value": False})
        return module

    def exec_module(self, _: object) -> None:
        pass


def main(name: str, *folders: str) -> None:
    open("/tmp/started", "w").close()
    pretender: Any = PretendTorch()
    sys.meta_path.append(pretender)
    sys.path[:0] = folders
    module, _, attribute = name.partition(":")
    backend = importlib.import_module(module)
    backend = getattr(backend, attribute) if attribute else backend
    with open("/tmp/asked.json", "w") as file:
        json.dump(getattr(backend, "get_requires_for_build_wheel", list)(), file)
    if hasattr(backend, "prepare_metadata_for_build_wheel") and "ENVKILN_BUILDS_A_WHEEL" not in os.environ:
        backend.prepare_metadata_for_build_wheel("/tmp")
    else:
        zipfile.ZipFile("/tmp/" + backend.build_wheel("/tmp")).extractall("/tmp")
    shutil.copy(glob.glob("/tmp/*.dist-info/METADATA")[0], "/tmp/METADATA")


if __name__ == "__main__":
    main(*sys.argv[1:])
