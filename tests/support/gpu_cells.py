"""A CUDA cell's image in a few kilobytes: one library with the wanted targets, put in the layout as a build would."""

from envkiln.build.status import inputs_hash
from envkiln.lock.staleness.request import request_hash
from envkiln.model.lock import CondaPackage, Lock
from envkiln.plan.environment import final_env
from envkiln.spec.local_inputs import read_local_inputs
from support.images import Root, blob_of, fatbin, image_of

PYTHON = CondaPackage(name="python", version="3", build="0", channel="none", subdir="noarch", sha256="0" * 64, size=1)


def put_built(workspace, name, code, ptx=(), runtime=None, add=lambda root: None, labels=None):
    """`runtime` is the version in the name of a libcudart beside it, and `add` may put more files in."""
    project = workspace.project
    cell = project.cell(name)
    asked = {"cell": cell.name, "platform": cell.platform.name, "spec": request_hash(cell)}
    lock = Lock(format=1, os="debian-12", conda=(PYTHON,), **asked).in_edition(cell.edition)
    project.locks.write(cell, lock)
    root = Root(workspace.path / "roots" / lock.spec)
    root.cuda_library("/usr/lib/libops.so", fatbin(code, ptx))
    if runtime:
        root.library(f"/usr/lib/libcudart.so.{runtime}")
    add(root)
    layers, settings = [blob_of(root.path.parent, root.tar())], labels and {"Labels": labels}
    image = image_of(layers, final_env(cell, {}, {}), cell.platform.architecture, settings)
    project.layout.put(cell.name, image, inputs_hash(cell, lock, read_local_inputs(cell, lock)))
