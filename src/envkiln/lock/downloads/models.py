"""Pins a model's commit and files. It downloads only the small files, for which the hub lists no SHA-256."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from pydantic import ValidationError

from envkiln.base.errors import EnvkilnError, InputError, suggest
from envkiln.base.formatting import listed, size_text
from envkiln.base.once import Once
from envkiln.lock.downloads.weights import Sizes, by_default, matching, with_settings
from envkiln.model.lock import LockedModel, ModelChoice, ModelFile
from envkiln.spec.language.hub_model import HubModel
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import at_the_line_of
from envkiln.store.fetch.hub import Hub, HubListing

_CONCURRENCY = 8


@dataclass(frozen=True)
class ModelPinner:
    cache: Cache
    once: Once
    """The memo of the hub's responses, which makes cells that are locked together pin the same commit of a model."""
    hub: Hub = field(default_factory=Hub)

    def listing(self, model: HubModel, commit: str | None) -> HubListing:
        """Return the hub's listing of a model.

        Raise `InputError` if the name, revision or an `only` pattern is wrong.
        """
        revision = commit or (str(model.revision) if model.revision else None)
        with at_the_line_of(model.repo):
            try:
                found = self.once.get(("model", model.repo, revision), partial(self.hub.listing, model.repo, revision))
            except InputError as error:
                if commit and commit in error.cause:
                    error.hint = f"run `envkiln lock --update {model.repo}` to pin the model's current commit"
                raise
        for glob in (glob for glob in model.only if not matching(found.files, glob)):
            largest = sorted(found.files, key=lambda path: -found.files[path].size)
            hint = suggest(glob, found.files, listing=False).replace("check its spelling", f"it has {listed(largest)}")
            raise InputError(f"the model {model.repo} has no file '{glob}'", hint=hint, origin=glob.origin)
        return found

    def pin(self, model: HubModel, commit: str | None, formats: tuple[str, ...]) -> tuple[LockedModel, ModelChoice]:
        info, commit, files = self.listing(model, commit)
        sizes = {path: file.size for path, file in files.items()}
        named = {path for glob in model.only for path in matching(sizes, glob)}
        taken = sorted(with_settings(named, sizes) if named else by_default(sizes, formats))
        if not taken:
            raise InputError(f"the model {model.repo} has no files", hint="check its name", origin=model.repo.origin)

        def pinned(path: str) -> ModelFile:
            sha256_of = partial(self.hub.sha256_of, model.repo, commit, files[path], self.cache)
            return ModelFile(
                path=path, sha256=self.once.get(("blob", files[path].blob_id), sha256_of), size=sizes[path]
            )

        card = vars(info.card_data) if info.card_data else {}
        with at_the_line_of(model.repo), ThreadPoolExecutor(_CONCURRENCY) as pool:
            try:
                pin = LockedModel(
                    repo=model.repo,
                    full_name=info.id if info.id != model.repo else None,
                    revision=model.revision,
                    only=tuple(sorted(set(model.only))),
                    commit=commit,
                    license=_licence(card.get("license"), card.get("license_name")),
                    task=info.pipeline_tag,
                    library=info.library_name,
                    files=tuple(pool.map(pinned, taken)),
                )
            except ValidationError as error:
                cause = f"the hub lists {error.errors()[0]['input']!r} for the model {model.repo}, "
                cause += "which can't go into an image"
                raise EnvkilnError(cause, hint="choose its files with `only`, or tell its publisher") from None
        return pin, ModelChoice(formats=formats, note=None if named else _note(model.repo, sizes, set(taken)))


def _licence(stated: str | list[str] | None, own_name: str | None) -> str | None:
    """Return a model's licence from its model card.

    The hub accepts only licences from its own list. For any other, the card says `other` and has a separate name.
    """
    names = [stated] if isinstance(stated, str) else stated or []
    return " AND ".join(str(own_name or name) if name == "other" else str(name) for name in names) or None


def _note(repo: str, sizes: Sizes, taken: set[str]) -> str | None:
    left_out = sorted(sizes.keys() - taken - {".gitattributes"}, key=lambda path: (-sizes[path], path))
    if not left_out:
        return None
    largest, size = max(sorted(taken), key=sizes.__getitem__), size_text(sum(sizes[path] for path in left_out))
    return f"{repo} includes {largest}, but not {listed(left_out, 3)} ({size}); set `only` to choose other files"
