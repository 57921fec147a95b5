"""Makes certifi name the image's bundle, also after an upgrade has brought back certifi's own file."""

import os
import sys

TYPE_CHECKING = False  # Importing typing would slow every start of Python.
if TYPE_CHECKING:
    from typing import Any

BUNDLE = ""


def _contents() -> str:
    with open(BUNDLE, encoding="ascii", errors="ignore") as bundle:
        return bundle.read()


class _CertifiFinder:
    @staticmethod
    def find_spec(name: str, path: "Any" = None, target: object = None) -> "Any":
        if name != "certifi.core" or not os.path.isfile(BUNDLE):
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        class Loader(SourceFileLoader):
            def exec_module(self, module: "Any") -> None:
                super().exec_module(module)
                module.where, module.contents = lambda: BUNDLE, _contents

        spec = PathFinder.find_spec(name, path)
        if not spec or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = Loader(name, str(spec.origin))
        return spec


sys.meta_path.insert(0, _CertifiFinder)
