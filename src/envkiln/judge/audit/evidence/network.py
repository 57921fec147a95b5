"""What an image has for NCCL to reach other nodes with."""

from envkiln.cuda.transport import NetworkPart
from envkiln.judge.audit.evidence.loading import loading_of
from envkiln.judge.audit.evidence.view import View


def network_parts(view: View) -> tuple[NetworkPart, ...]:
    def opened(name: str) -> str | None:
        """As NCCL would find it, which in conda's prefix also looks beside itself."""
        beside = [path.rpartition("/")[0] for path in nccls if view.is_conda(path)]
        found = (view.tree.resolve(path) for path in view.loader.candidates(name, [*beside, *view.loader.library_path]))
        real = next(filter(None, found), None)
        return real if real in view.binaries and loading_of(view).loads(real) else None

    nccls = view.by_name.get("libnccl.so.2", [])
    suffix = view.env.get("NCCL_NET_PLUGIN", "")
    names = [suffix if ".so" in suffix else f"libnccl-net-{suffix}.so", "libnccl-net.so"]
    plugin = next(filter(None, map(opened, names)), None)
    has: dict[NetworkPart, object] = {
        # Early wheels of PyTorch have NCCL linked in.
        "nccl": nccls or any(build.framework == "PyTorch" and build.cuda for build in view.framework_builds),
        "verbs": opened("libibverbs.so.1") and any("libibverbs.d/" in path for path in view.tree.files),
        "plugin": plugin,
        "efa": plugin and any(link.name == "libefa.so.1" for link in view.links[plugin]),
    }
    return tuple(part for part in has if has[part])
