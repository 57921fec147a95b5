"""Finds the libraries in an image that NCCL needs to reach other nodes."""

import re

from envkiln.cuda.transport import NetworkPart
from envkiln.image.symbols import keys_for
from envkiln.judge.audit.evidence.loading import loading_of
from envkiln.judge.audit.evidence.view import View

_FIRST_RDMA_CORE_WITH_WRITE = 46
_INTERFACES_SINCE_P6 = range(10, 30)
"""The NCCL plugin interface versions that imply support for AWS P6 instances.

A plugin's file doesn't state its own version, but aws-ofi-nccl 1.15 added both P6 and interface 10.
"""


def network_parts(view: View) -> tuple[NetworkPart, ...]:
    plugin = nccl_plugin(view)
    links = view.links[plugin] if plugin else []
    efa = next((link for link in links if link.name == "libefa.so.1" and link.provider), None)
    has: dict[NetworkPart, object] = {
        # Early wheels of PyTorch have NCCL linked in.
        "nccl": view.by_name.get("libnccl.so.2")
        or any(build.framework == "PyTorch" and build.cuda for build in view.framework_builds),
        "verbs": _opened(view, "libibverbs.so.1") and any("libibverbs.d/" in path for path in view.tree.files),
        "plugin": plugin,
        "efa": efa,
        "efa-cuda": efa and _finds_cuda_runtime(view, efa.user),
        "efa-p5": efa and _has_rdma_write(view, efa.user, efa.provider or ""),
        "efa-p6": plugin and efa and _knows_p6(view, plugin),
    }
    return tuple(part for part in has if has[part])


def nccl_plugin(view: View) -> str | None:
    """Return the real path of the network plugin that NCCL would load.

    If NCCL_NET_PLUGIN is set, NCCL tries no other plugin.
    """
    named = filter(None, view.env.get("NCCL_NET_PLUGIN", "").split(","))
    names = [name if ".so" in name else f"libnccl-net-{name}.so" for name in named] or ["libnccl-net.so"]
    return next(filter(None, (_opened(view, name) for name in names)), None)


def _opened(view: View, name: str) -> str | None:
    """Return the real path of a library as NCCL would find it, or None if it won't load.

    conda's NCCL also searches its own folder.
    """
    beside = [path.rpartition("/")[0] for path in view.by_name.get("libnccl.so.2", ()) if view.is_conda(path)]
    found = (view.tree.resolve(path) for path in view.loader.candidates(name, [*beside, *view.loader.library_path]))
    real = next(filter(None, found), None)
    return real if real in view.binaries and loading_of(view).loads(real) else None


def _finds_cuda_runtime(view: View, libfabric: str) -> bool:
    """Return whether libfabric can find the CUDA runtime, either as a linked library or by opening libcudart.so."""
    if not (elf := view.loader.elf(libfabric)):
        return False
    origin = libfabric.rpartition("/")[0]
    own = [re.sub(r"\$\{?ORIGIN\}?", lambda _: origin, folder) for folder in elf.runpath or elf.rpath]
    opened = view.loader.candidates("libcudart.so", [*own, *view.loader.library_path])
    return any(name.startswith("libcudart.so") for name in elf.needed) or any(map(view.tree.file, opened))


def _has_rdma_write(view: View, libfabric: str, libefa: str) -> bool:
    """Return whether EFA supports RDMA writes.

    That needs a recent rdma-core, both when libfabric is compiled and when it runs.
    """
    release = re.search(r"\.so\.1\.\d+\.(\d+)\.\d+$", libefa)
    if (release and int(release[1]) < _FIRST_RDMA_CORE_WITH_WRITE) or not (elf := view.loader.elf(libfabric)):
        return False
    # libfabric 2 calls a function of EFA_1.3 whenever it was compiled with rdma-core 50 or later.
    return "FABRIC_1.8" not in elf.versions_defined or "EFA_1.3" in elf.versions_needed.get("libefa.so.1", ())


def _knows_p6(view: View, plugin: str) -> bool:
    offered = set(symbols.keys) if (symbols := view.binaries[plugin].symbols) else set()
    return any(keys_for(f"ncclNetPlugin_v{number}")[0] in offered for number in _INTERFACES_SINCE_P6)
