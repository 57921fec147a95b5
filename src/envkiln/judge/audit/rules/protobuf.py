"""Finds generated protobuf code that is too old for the installed protobuf."""

from collections.abc import Iterator

from envkiln.base.formatting import and_more
from envkiln.base.versions import numbers
from envkiln.judge.audit.evidence.importance import family_of
from envkiln.judge.audit.evidence.known import is_dormant
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding

IDS = ("old-protobuf-code",)


def findings(view: View) -> Iterator[Finding]:
    runtimes = [one for one in view.distributions if one.name == "protobuf"]
    if not runtimes or view.env.get("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION") == "python":
        return
    generated = {
        path: file for path, file in view.tree.files.items() if path.endswith("_pb2.py") and not is_dormant(path)
    }
    # Some packages ship a copy for each major version of protobuf, so old code beside a new copy does no harm.
    renewed = {family_of(path) for path, file in generated.items() if not file.is_old_protobuf}
    groups: dict[tuple[str, str], list[str]] = {}
    for path in (path for path, file in generated.items() if file.is_old_protobuf and family_of(path) not in renewed):
        # A package outside this protobuf's site-packages brings its own protobuf, so skip its files.
        beside = [one for one in runtimes if path.startswith(f"{one.folder}/") or not view.owner_of(path)]
        if beside and all(numbers(runtime.version.partition("rc")[0]) >= (3, 21) for runtime in beside):
            groups.setdefault((view.of_package(path), str(beside[0])), []).append(path)
    for (owner, runtime), paths in groups.items():
        imported = [path for path in paths if not owner or view.import_graph.is_always_imported(path)]
        path, *others = paths = list(dict.fromkeys([*imported, *paths]))
        problem = (
            f"it{owner} was generated before protoc 3.19{and_more(paths)}, and {runtime} is installed: "
            "importing it will fail with `Descriptors cannot be created directly`"
        )
        fix = view.fix("pip: ['protobuf<3.21']", "generate it again, or install protobuf 3.20")
        yield Finding("old-protobuf-code", "error" if imported else "warning", path, problem, fix, tuple(others))
