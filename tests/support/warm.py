"""What the process that `forked` forks from does once: it imports what commands share, and reads the shipped tables."""

import gc
import importlib

import pypi_simple  # noqa: F401
import pytest  # noqa: F401  Each fork runs the top of the main module again.

from envkiln.base.plugins import plugins
from envkiln.cuda.catalog import Catalog
from envkiln.cuda.names import cuda_names
from envkiln.judge.secrets.detector import secrets_in_file
from envkiln.model import facts
from envkiln.model.editions import editions
from envkiln.model.lock import Lock
from envkiln.model.release import Release
from envkiln.spec.language import model, source
from envkiln.spec.needs import shipped_needs

STAGES = """cli project build.builder lock.solve lock.importing.importer judge.audit.choose judge.testing.targets
    judge.gate    ship.publish.publisher ship.export.exporter ship.lock_export.exporter"""

for name in STAGES.split():
    importlib.import_module(f"envkiln.{name}")
for name in ("cli.commands", "spec.imported.formats", "judge.audit.rules"):
    plugins(f"envkiln.{name}")
for kind in (Lock, Release, model.MatrixFile, model.FeatureFile, model.Variant, source.Source):
    kind.model_rebuild()
for read in (editions, shipped_needs, Catalog, cuda_names, facts.frameworks, facts.extension_facts):
    read()
secrets_in_file("", [b""])
# A fork's collector would otherwise walk all of this, and so copy its pages.
gc.freeze()
