import pytest

from envkiln.judge.audit.auditor import audit_image
from envkiln.store.cache import Cache
from support.images import Root, blob_of, image_of


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path / "root").add_libc()


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


@pytest.fixture
def audit(tmp_path, cache):
    """Audits an image whose layers are roots or tar streams."""

    def run(*layers, env=None, architecture=None, settings=None, **options):
        blobs = [blob_of(tmp_path, layer.tar() if isinstance(layer, Root) else layer) for layer in layers]
        return audit_image(image_of(blobs, env, architecture, settings), cache, **options)

    return run


@pytest.fixture
def found(audit):
    """Like `audit`, but gives each finding as (id, severity, path)."""
    return lambda *layers, **options: [
        (finding.id, finding.severity, finding.path) for finding in audit(*layers, **options).findings
    ]
