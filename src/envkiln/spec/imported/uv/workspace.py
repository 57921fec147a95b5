"""Finds the other projects of a uv workspace, and reads the `tool.uv.sources` that apply to each."""

import os
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cached_property, partial
from glob import glob
from pathlib import Path

from envkiln.base.errors import Origin, suggest
from envkiln.spec.imported.projects.dependency import Dependency, address_in, normalized, path_address
from envkiln.spec.imported.projects.project_tables import Scope, SourceEntry
from envkiln.spec.imported.projects.toml_values import TomlValue, read_toml
from envkiln.spec.language.document import Text

_KINDS = ("git", "url", "path", "index", "workspace")
_KEYS = (*_KINDS, "rev", "tag", "branch", "subdirectory", "lfs", "editable", "package", "marker", "extra", "group")


@dataclass
class UvWorkspace:
    """A uv workspace. A project that is not in a workspace is treated as a workspace with one member."""

    root: TomlValue
    files: list[Path]

    @classmethod
    def around(cls, document: TomlValue, files: list[Path]) -> "UvWorkspace":
        folder = Path(os.path.abspath(document.file.parent))
        above = (parent / "pyproject.toml" for parent in folder.parents)
        nearest = None if document["tool"]["uv"]["workspace"] else next(filter(os.path.isfile, above), None)
        # An unrelated pyproject.toml in a parent folder must not cause an error, so parse it only if it mentions a
        # workspace.
        if nearest and os.access(nearest, os.R_OK) and b"workspace" in nearest.read_bytes():
            workspace = cls(read_toml(nearest, []), files)
            if folder in workspace._folders:
                files += [nearest] if nearest not in files else []
                return workspace
        return cls(document, files)

    @cached_property
    def members(self) -> dict[str, TomlValue]:
        documents = [self.root, *(read_toml(folder / "pyproject.toml", self.files) for folder in self._folders)]
        return {normalized(name.text()): one for one in documents if (name := one["project"]["name"])}

    @cached_property
    def settings(self) -> TomlValue:
        """Return uv's settings: the root's uv.toml if it exists, and otherwise the root's `tool.uv` table."""
        path = self.root.file.with_name("uv.toml")
        return read_toml(path, self.files) if os.path.isfile(path) else self.root["tool"]["uv"]

    def sources(self, document: TomlValue) -> dict[str, list[SourceEntry]]:
        """Return the `tool.uv.sources` entries that apply to a uv workspace member's pyproject.toml, by project name.

        The workspace root's entries apply unless the member overrides them.
        """
        if self.settings["no-sources"].flag():
            return {}
        return {
            normalized(name): [self._entry(name, source, holder) for source in listed.one_or_many()]
            for holder in (self.root, document)
            for name, listed in holder["tool"]["uv"]["sources"].entries()
        }

    def member(self, name: str, named_at: Origin) -> Dependency:
        path = os.path.relpath(self.members[name].file.parent, named_at.file.parent)
        return Dependency(name, named_at, address=path_address(path), is_editable=True)

    def _entry(self, name: Text, source: TomlValue, holder: TomlValue) -> SourceEntry:
        source.handled().check_keys(_KEYS)
        if sum(bool(source[kind]) for kind in _KINDS) != 1:
            raise source.error(
                f"the source of {name} must be of one kind", f"give it exactly one of {', '.join(_KINDS)}"
            )
        scopes = (Scope(kind, normalized(source[kind].text())) for kind in ("extra", "group") if source[kind])
        read = partial(self._source, normalized(name), source, holder)
        return SourceEntry(read, source["marker"].text(""), next(scopes, None))

    def _source(self, name: str, source: TomlValue, holder: TomlValue) -> Dependency:
        if source["index"]:
            return Dependency(name, source.origin, index=self._index(source["index"], holder))
        if source["lfs"].flag():
            raise source.error(f"{name} needs Git LFS, which is not supported", "clone it, and name its `path`")
        if not source["workspace"]:
            found = Dependency(name, source.origin, address=address_in(source), is_editable=source["editable"].flag())
        elif source["workspace"].flag() and name in self.members:
            found = replace(self.member(name, source.origin), is_editable=source["editable"].flag(True))
        else:
            hint = "add its folder to `tool.uv.workspace.members`, or name its `path`"
            raise source.error(f"the workspace has no member {name}", hint)
        return replace(found, is_package=source["package"].flag() if source["package"] else None)

    def _index(self, name: TomlValue, holder: TomlValue) -> Text:
        indexes = [index for document in (self.root, holder) for index in document["tool"]["uv"]["index"].elements()]
        known = {str(index["name"].text()): index["url"] for index in indexes if index["name"]}
        if name.text() not in known:
            hint = suggest(name.text(), known) if known else "add a [[tool.uv.index]] with this `name` and a `url`"
            raise name.error(f"there is no index named '{name.text()}'", hint)
        return known[name.text()].text()

    @cached_property
    def _folders(self) -> list[Path]:
        table, top = self.root["tool"]["uv"]["workspace"], Path(os.path.abspath(self.root.file.parent))
        excluded = [os.path.normpath(pattern) for pattern in table["exclude"].texts()]
        patterns = (os.path.join(pattern, "pyproject.toml") for pattern in table["members"].texts())
        found = (
            path for pattern in patterns if "\0" not in pattern for path in glob(pattern, root_dir=top, recursive=True)
        )
        folders = sorted({os.path.normpath(os.path.dirname(path)) for path in found} - {"."})
        return [Path(os.path.normpath(top / one)) for one in folders if not any(fnmatch(one, out) for out in excluded)]
