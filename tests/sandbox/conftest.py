import pytest

from envkiln.base.progress import Reporter
from envkiln.image.unpacked import image_root
from envkiln.sandbox.bubblewrap import Bubblewrap
from envkiln.sandbox.kernel.landlock import landlock_version
from envkiln.sandbox.translating import Translating
from envkiln.store.cache import Cache


@pytest.fixture
def kinds(bwrap, cache_path):
    if not landlock_version():
        pytest.skip("not checked: this kernel has no Landlock")
    return {"namespaces": Bubblewrap(bwrap), "landlock": Translating(Cache(cache_path), is_confined=True)}


@pytest.fixture(params=["namespaces", "landlock"])
def kind_name(request):
    if request.param == "landlock" and not landlock_version():
        pytest.skip("not checked: this kernel has no Landlock")
    return request.param


@pytest.fixture
def kind(kind_name, bwrap, cache_path):
    return Bubblewrap(bwrap) if kind_name == "namespaces" else Translating(Cache(cache_path), is_confined=True)


@pytest.fixture(scope="session")
def tiny_root(tiny):
    project = tiny.project
    return image_root(project.images.last(project.cells()[0]), Cache(tiny.cache), Reporter())
