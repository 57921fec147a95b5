"""Fetches commits from git repositories, using the user's own git and its credentials."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from envkiln.base.addresses import expanded
from envkiln.base.archives.folder import read_folder
from envkiln.base.archives.tar import tar_chunks
from envkiln.base.errors import InputError, suggest
from envkiln.base.hashing import file_sha256
from envkiln.base.process import ProgramError, output_of
from envkiln.base.secrets import redacted
from envkiln.spec.language.document import Text
from envkiln.store.cache import Cache
from envkiln.store.fetch.git_history import GitHistory
from envkiln.store.fetch.vendored import cached_input

# A commit's files must not depend on this host's settings.
_SETTINGS = ("core.autocrlf=false", "core.eol=lf", "core.symlinks=true", "core.attributesFile=/dev/null")
_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$ENVKILN_GIT_USER" "$ENVKILN_GIT_PASSWORD"; }; f"""


def resolve_ref(repository: Text, ref: Text) -> str:
    """Return the full id of the commit that a tag, a branch or an abbreviated commit id currently refers to."""
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", ref):
        return str(ref)
    listing = _git(repository, "ls-remote", "--", _public_address(repository))
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    for name in (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", f"{ref}^{{}}", ref):
        if name in commits:
            return commits[name]
    if re.fullmatch(r"[0-9a-f]{7,39}", ref) and (commit := _full_commit_id(repository, ref)):
        return commit
    known = {name.split("/", 2)[-1].removesuffix("^{}") for name in commits}
    hint = suggest(ref, known, listing=False)
    raise InputError(f"{redacted(repository)} has no tag, branch or commit '{ref}'", hint=hint, origin=ref.origin)


def _full_commit_id(repository: Text, start: str) -> str | None:
    """Expand an abbreviated commit id, or return None. Servers can't do that, so this clones the history."""
    with history_of(repository) as history:
        commits = _git(repository, "rev-list", "--all", cwd=history.top).split()
    found = [commit for commit in commits if commit.startswith(start)]
    return found[0] if len(found) == 1 else None


@contextmanager
def history_of(repository: Text) -> Iterator[GitHistory]:
    """Clone a repository's commits and tags, without its files, into a temporary folder, and yield that history."""
    with tempfile.TemporaryDirectory() as folder:
        _git(repository, "clone", "--quiet", "--bare", "--filter=tree:0", "--", _public_address(repository), folder)
        yield GitHistory(Path(folder))


def commit_archive(repository: Text, commit: str, cache: Cache) -> Path:
    """Return the path of a cached tar file of a commit and its submodules, fetching the commit if necessary."""

    def archive(to: Path) -> None:
        (checkout := to.with_name("checkout")).mkdir()
        _check_out(repository, commit, checkout)
        with to.open("wb") as file:
            file.writelines(tar_chunks(read_folder(checkout, skip=lambda path: Path(path).name == ".git")))

    # The first version of envkiln had no seals and recorded the archive's hash in a note, so check that too.
    cached, noted = cache.find("downloads", key := f"git-{commit}"), cache.find("notes", key)
    if cached and noted and noted.read_bytes() != file_sha256(cached).encode():
        cache.discard(cached)
        cache.discard(noted)
    return cached_input(cache, key, f"commit {commit} of {redacted(repository)}", archive)


def _check_out(repository: Text, commit: str, folder: Path) -> None:
    def git(*arguments: str) -> str:
        return _git(repository, *arguments, cwd=folder)

    git("init", "--quiet", "--template=", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}")
    git("remote", "add", "origin", "--", _public_address(repository))
    try:
        git("fetch", "--quiet", "--depth=1", "origin", commit)
    except ProgramError:
        # Some servers only serve commits that a branch or a tag points to.
        git("fetch", "--quiet", "--tags", "origin")
    try:
        git("checkout", "--quiet", "--detach", commit)
    except ProgramError:
        hint = "check `ref`; if a force-push removed the commit, `envkiln lock --update` pins the current one"
        raise InputError(
            f"{redacted(repository)} has no commit {commit}", hint=hint, origin=repository.origin
        ) from None
    git("submodule", "update", "--quiet", "--init", "--recursive")


def is_local(repository: Text) -> bool:
    return repository.startswith("file:") or not re.match(r"[^/]*:|\$", repository)


def _address(repository: Text) -> str:
    if is_local(repository) and not repository.startswith("file:"):
        return str(repository.as_path().absolute())
    return expanded(repository)


def _git(repository: Text, *arguments: str, cwd: Path | None = None) -> str:
    # Allow file: submodules only for a local repository, so that a remote one can't read this host's files.
    settings = [*_SETTINGS, *(["protocol.file.allow=always"] if is_local(repository) else [])]
    command = ["git", *(word for setting in settings for word in ("-c", setting)), *arguments]
    hint = f"check that git can read {redacted(repository)} on this host"
    return output_of(command, cwd=cwd, env={"GIT_TERMINAL_PROMPT": "0", **_credentials(repository)}, hint=hint)


def _public_address(repository: Text) -> str:
    """Return the repository's URL without credentials. git passes it in arguments, which other users can see."""
    return re.sub(r"^(https?://)[^/]*@", r"\1", _address(repository))


def _credentials(repository: Text) -> dict[str, str]:
    """Return environment variables that give git the URL's credentials through a credential helper."""
    if (public := _public_address(repository)) == (address := _address(repository)):
        return {}
    parts, count = urlsplit(address), int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    variables = {"ENVKILN_GIT_USER": user, "ENVKILN_GIT_PASSWORD": password, "GIT_CONFIG_COUNT": str(count + 2)}
    # Given only a user name, let the user's own helpers supply the password. Given a password, disable them so that
    # they don't store it.
    settings = [("helper", "") if password else ("username", user), ("helper", _HELPER)]
    for number, (key, value) in enumerate(settings, start=count):
        variables[f"GIT_CONFIG_KEY_{number}"] = f"credential.{parts.scheme}://{urlsplit(public).netloc}.{key}"
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables
