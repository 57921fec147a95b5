"""What the process that `forked` forks from does once."""

import importlib

import pytest  # noqa: F401  Each fork runs the top of the main module again.

from envkiln.model.lock import Lock
from envkiln.spec.language import model, source

for name in ("cli", "project", "build.builder", "lock.solve", "ship.publish.publisher", "ship.export.exporter"):
    importlib.import_module(f"envkiln.{name}")
for kind in (Lock, model.MatrixFile, model.FeatureFile, model.Variant, source.Source):
    kind.model_rebuild()
