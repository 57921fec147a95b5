"""Finds a cell's last built image, and the user's folders to mount over its code for `--live`."""

from envkiln.build.changed_files import deleted_files
from envkiln.build.status import BuiltImages
from envkiln.image.oci import Image
from envkiln.plan.live import live_mounts
from envkiln.sandbox.live import WorkingTree
from envkiln.spec.cell import Cell
from envkiln.spec.local_inputs import read_local_inputs


def with_working_tree(images: BuiltImages, cell: Cell) -> tuple[Image, WorkingTree]:
    image = images.last(cell, but_for_files=True)
    if not (lock := images.locks.read(cell)):
        raise cell.error("has no lock", hint=f"run `envkiln build {cell.name}`")
    if not (mounts := live_mounts(cell, lock)):
        hint = "leave out --live, or copy your code with `files`, or with a folder under `pip`"
        raise cell.error("has none of your files for --live to mount", hint=hint)
    gone = deleted_files(images.cache, images.layout, cell, image, read_local_inputs(cell, lock))
    deleted = {
        mount.target + path.removeprefix(mount.listed_as)
        for mount in mounts
        for path in gone
        if path.startswith(f"{mount.listed_as}/")
    }
    return image, WorkingTree([(mount.source, mount.target) for mount in mounts], deleted)
