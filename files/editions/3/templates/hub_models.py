"""Makes huggingface_hub answer for the image's models from the image. A .pth file imports it, in Python 3.6 or later.

No setting of that library can do this. It has one cache, which a job must be able to write to and may move, and it asks
the hub for a newer commit, and for each file that a model might have. So its functions for a model's files and listing
are wrapped as they are imported. A call for another model or revision, or with `force_download`, passes through.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FOLDER = ""
_locked = {}  # type: dict[str, _LockedModel]
"""By each of their names, in lower case."""


class _LockedModel:
    """Each public method answers for the function of its name. It gets that function and the call's arguments."""

    def __init__(self, folder: str) -> None:
        import json

        with open(os.path.join(folder, "locked.json"), encoding="utf-8") as file:
            self.facts = json.load(file)
        self.snapshot = os.path.join(folder, "snapshots", self.facts["commit"])

    def hf_hub_download(self, original: "Any", call: "Any") -> "Any":
        name = "/".join(filter(None, [call.get("subfolder"), call["filename"]]))
        if not self._path(name):
            raise _utilities().EntryNotFoundError(
                "The image's {} has no file {}. If the hub has it, name it under `only` in envkiln's matrix, "
                "or pass force_download=True.".format(self.facts["repo"], name)
            )
        return self._copied(name, call["local_dir"]) if call.get("local_dir") else self._path(name)

    def try_to_load_from_cache(self, original: "Any", call: "Any") -> "Any":
        """transformers looks here for what it has just downloaded, so a forced download is found too."""
        found = self._path(call["filename"]) or original(**dict(call, revision=self.facts["commit"]))
        return found or getattr(sys.modules[original.__module__], "_CACHED_NO_EXIST", None)

    def snapshot_download(self, original: "Any", call: "Any") -> "Any":
        if not call.get("local_dir"):
            return self.snapshot
        patterns = {name: call.get(name) for name in ("allow_patterns", "ignore_patterns")}
        for name in _utilities().filter_repo_objects(self._files(), **patterns):
            self._copied(name, call["local_dir"])
        return os.path.realpath(os.path.expanduser(call["local_dir"]))

    def resolve_revision(self, original: "Any", call: "Any") -> "Any":
        return original(**dict(call, repo_id=self.facts["repo"], cache_dir=FOLDER, local_files_only=True))

    def model_info(self, original: "Any", call: "Any") -> "Any":
        name = self.facts["full_name"] or self.facts["repo"]
        return sys.modules[original.__module__].ModelInfo(
            id=name,
            modelId=name,
            sha=self.facts["commit"],
            pipeline_tag=self.facts["task"],
            library_name=self.facts["library"],
            siblings=[{"rfilename": path, "size": os.path.getsize(self._path(path))} for path in self._files()],
            private=False,
            downloads=0,
            likes=0,
            tags=[],
        )

    def file_exists(self, original: "Any", call: "Any") -> bool:
        return bool(self._path(call["filename"]))

    def list_repo_files(self, original: "Any", call: "Any") -> "Any":
        return self._files()

    def list_repo_tree(self, original: "Any", call: "Any") -> "Any":
        api = sys.modules[original.__module__]
        for folder, folders, files in os.walk(os.path.join(self.snapshot, call.get("path_in_repo") or "")):
            for path in (os.path.join(folder, name) for name in sorted(folders + files)):
                kind = api.RepoFolder if os.path.isdir(path) else api.RepoFile
                oid = os.path.basename(os.path.realpath(path))
                yield kind(path=os.path.relpath(path, self.snapshot), size=os.path.getsize(path), oid=oid)
            if not call.get("recursive"):
                return

    def _path(self, name: str) -> str:
        path = os.path.normpath(os.path.join(self.snapshot, name))
        return path if path.startswith(self.snapshot + os.sep) and os.path.isfile(path) else ""

    def _files(self) -> "list[str]":
        paths = (os.path.join(folder, name) for folder, _, files in os.walk(self.snapshot) for name in files)
        return sorted(os.path.relpath(path, self.snapshot) for path in paths)

    def _copied(self, name: str, folder: str) -> str:
        """It is renamed into place, since the ranks of a job all make this call at once."""
        import shutil
        import uuid

        path = os.path.join(os.path.expanduser(folder), name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.replace(shutil.copyfile(self._path(name), path + "." + uuid.uuid4().hex), path)
        return path


def _utilities() -> "Any":
    import huggingface_hub.utils

    return huggingface_hub.utils


def _model_for(call: "Any") -> "_LockedModel | None":
    if not _locked:
        records = (os.path.join(FOLDER, name, "locked.json") for name in sorted(os.listdir(FOLDER)))
        models = [_LockedModel(os.path.dirname(path)) for path in records if os.path.isfile(path)]
        _locked.update(
            {one.facts[key].lower(): one for key in ("full_name", "repo") for one in models if one.facts[key]}
        )
    model = _locked.get(str(call.get("repo_id")).lower())
    if not model or call.get("repo_type") not in (None, "model") or call.get("force_download") or call.get("dry_run"):
        return None
    revision = getattr(call.get("revision"), "resolved", call.get("revision"))
    return model if revision in (None, "main", model.facts["revision"], model.facts["commit"]) else None


def _wrapped(original: "Any") -> "Any":
    import functools
    import inspect

    names = list(inspect.signature(original).parameters)

    @functools.wraps(original)
    def answering(*arguments: "Any", **keywords: "Any") -> "Any":
        call = dict(zip(names, arguments), **keywords)  # noqa: B905  Python 3.6 has no `strict`.
        model = _model_for(call)
        return getattr(model, original.__name__)(original, call) if model else original(*arguments, **keywords)

    return answering


_WRAPPED = {
    "huggingface_hub.file_download": ("hf_hub_download", "try_to_load_from_cache"),
    "huggingface_hub._snapshot_download": ("snapshot_download",),
    "huggingface_hub.hf_api": ("resolve_revision", "model_info", "file_exists", "list_repo_files", "list_repo_tree"),
}


def _adjust(module: "Any") -> None:
    """hf_api's functions are the methods of one HfApi. Older releases lack some."""
    owner = module.HfApi if module.__name__.endswith(".hf_api") else module
    for name in (name for name in _WRAPPED[module.__name__] if hasattr(owner, name)):
        setattr(owner, name, _wrapped(getattr(owner, name)))
        if owner is not module:
            setattr(module, name, getattr(module.api, name))


class _Finder:
    """The start hook has one like it, but `run` steps must load the models too, and lie below that."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _WRAPPED or not os.path.isdir(FOLDER):
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path, target)
        if spec:
            execute = spec.loader.exec_module

            def exec_module(module: "Any") -> None:
                execute(module)
                if module.__name__ == name:
                    _adjust(module)

            spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, _Finder())
