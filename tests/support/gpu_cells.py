"""A CUDA cell's image in a few kilobytes: one library with the wanted targets, and the lock that a build records."""

from envkiln.lock.model import FORMAT, Lock
from envkiln.lock.request import request_hash
from envkiln.lock.store import lock_text, write_lock
from envkiln.plan.environment import final_env
from envkiln.plan.records import RECORDS
from support.images import Root, blob_of, fatbin, image_of, tar_of


def put_built(workspace, name, code, ptx=()):
    project = workspace.project
    cell = project.cell(name)
    lock = Lock(format=FORMAT, cell=cell.name, platform=cell.platform.name, spec=request_hash(cell), os="debian-12")
    write_lock(project.lock_path(cell), lock)
    root = Root(workspace.path / "roots" / lock.spec)
    root.cuda_library("/usr/lib/libops.so", fatbin(code, ptx))
    records = tar_of((f"{RECORDS}/lock.json", lock_text(lock).encode()))
    layers = [blob_of(root.path.parent, tar) for tar in (root.tar(), records)]
    project.layout.put(cell.name, image_of(layers, final_env(cell, {}, {}), cell.platform.architecture))
