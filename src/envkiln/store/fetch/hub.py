"""Accesses the Hugging Face hub or a mirror through huggingface_hub. Messages never show the mirror or the token."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx2
from huggingface_hub import HfApi, ModelInfo, constants, errors, get_hf_file_metadata, get_session, hf_hub_url
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, disable_progress_bars  # type: ignore[attr-defined]

from envkiln.base.addresses import expanded
from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.hashing import file_sha256
from envkiln.base.log import log
from envkiln.base.progress import Advance
from envkiln.base.secrets import hide, redacted
from envkiln.model.lock import HubFile
from envkiln.store.cache import Cache
from envkiln.store.fetch import http

_LOG_IN = "set HF_TOKEN or run `hf auth login`"


class HubListing(NamedTuple):
    info: ModelInfo
    commit: str
    files: dict[str, RepoFile]


class Hub:
    def __init__(self) -> None:
        constants.HF_HUB_DISABLE_TELEMETRY = True
        # Silence the client's warnings, which would show the mirror's URL.
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        # Read HF_ENDPOINT again: the client read it on import, possibly during an earlier call of the API.
        self._mirror = expanded("${HF_ENDPOINT}").rstrip("/") if os.environ.get("HF_ENDPOINT", "").strip() else None
        if self._mirror:
            hide(self._mirror, "${HF_ENDPOINT}")
        self._api = HfApi(endpoint=self._mirror or constants.HUGGINGFACE_CO_URL_HOME.rstrip("/"))
        self._token = build_hf_headers().get("authorization", "").removeprefix("Bearer ")
        hide(self._token, "${HF_TOKEN}")

    def listing(self, repo: str, revision: str | None) -> HubListing:
        log.debug("list the model %s at %s", repo, revision or "its default branch")
        # Set a timeout, because the client's listings have none by default.
        get_session().timeout = httpx2.Timeout(seconds := http.timeout_seconds())
        with self._explaining(repo, revision):
            info = self._api.model_info(repo, revision=revision, timeout=seconds)
            if not re.fullmatch(r"[0-9a-f]{40}", commit := info.sha or ""):
                raise ValueError("the answer has no commit id")
            tree = self._api.list_repo_tree(repo, revision=commit, recursive=True)
            files = {one.path: one for one in tree if isinstance(one, RepoFile)}
            if info.gated and files:
                # Anyone may list a gated model and read its card, so test access on its largest file.
                get_hf_file_metadata(
                    self._url(repo, commit, max(files, key=lambda path: files[path].size)), None, seconds
                )
        return HubListing(info, commit, files)

    def sha256_of(self, repo: str, commit: str, file: RepoFile, cache: Cache) -> str:
        """Return a model file's SHA-256. The hub lists it only for large files, so a small one is downloaded."""
        if file.lfs:
            return file.lfs.sha256
        with cache.scratch() as scratch:
            sha256 = self._download(repo, commit, file.path, path := scratch / "file", lambda _: None)
            with path.open("rb") as opened:
                digest = hashlib.file_digest(opened, lambda: hashlib.sha1(b"blob %d\0" % file.size))
            if digest.hexdigest() != file.blob_id:
                cause = f"{file.path} of the model {repo} does not have the hash that the hub lists"
                raise EnvkilnError(cause, hint="the download was discarded; try again, or set another HF_ENDPOINT")
            cache.ensure("downloads", sha256, path.rename)
        return sha256

    def download(self, file: HubFile, to: Path, advance: Advance) -> str:
        """Download a model's file to `to`, and return its SHA-256."""
        if file.size <= constants.MAX_HTTP_DOWNLOAD_SIZE:
            return self._download(file.repo, file.commit, file.path, to, advance)
        # Only Xet serves a file this large. Smaller files avoid Xet, because we can't stop or resume its downloads.
        with self._explaining(file.repo, file.commit), disable_progress_bars():
            folder = to.with_name(f"{to.name}.hub")
            Path(self._api.hf_hub_download(file.repo, file.path, revision=file.commit, local_dir=folder)).rename(to)
        advance(file.size)
        return file_sha256(to)

    def _url(self, repo: str, commit: str, path: str) -> str:
        return hf_hub_url(repo, path, revision=commit, endpoint=self._api.endpoint)

    def _download(self, repo: str, commit: str, path: str, to: Path, advance: Advance) -> str:
        url = self._url(repo, commit, path)
        try:
            return http.download(url, to, advance, token=self._token)
        except (http.NotThere, EnvkilnError) as error:
            failure = self._without_the_mirror(error.cause) if isinstance(error, EnvkilnError) else "it is not there"
            hint = error.hint if isinstance(error, EnvkilnError) else "try again later, or use another mirror"
        # Repeat the request with the hub's client, which can tell the hub's different refusals apart.
        with self._explaining(repo, commit, path):
            get_hf_file_metadata(url, timeout=http.timeout_seconds())
        raise EnvkilnError(f"can't download {path} of the model {repo}: {failure}", hint=hint)

    @contextmanager
    def _explaining(self, repo: str, revision: str | None, path: str | None = None) -> Iterator[None]:
        hub = "the hub in HF_ENDPOINT" if self._mirror else "the hub"
        try:
            yield
        except errors.HFValidationError:
            raise InputError(f"'{repo}' is not a valid model name", hint="write it as OWNER/NAME") from None
        except errors.OfflineModeIsEnabled:
            raise EnvkilnError(f"can't look up the model {repo} offline", hint="unset HF_HUB_OFFLINE") from None
        except errors.HfHubHTTPError as error:
            raise self._refusal(error, hub, repo, revision, path) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, KeyError, TypeError, OSError) as error:
            cause = f"{hub} gives no usable answer for the model {repo} ({self._without_the_mirror(str(error))})"
            raise EnvkilnError(cause, hint="check the network, and HF_ENDPOINT if you use a mirror") from None

    def _refusal(
        self, error: errors.HfHubHTTPError, hub: str, repo: str, revision: str | None, path: str | None
    ) -> EnvkilnError:
        status = error.response.status_code
        log_in = "use the token of an account that may read it" if self._token else _LOG_IN
        if isinstance(error, errors.GatedRepoError):
            return InputError(f"the model {repo} is gated", hint=f"ask for access on its page, and then {log_in}")
        if path and status == 404:
            cause = f"{hub} no longer has {path} of the model {repo} at the locked commit"
            return EnvkilnError(cause, hint=f"use a `--vendor` copy, or run `envkiln lock --update {repo}`")
        if revision and status == 404 and not isinstance(error, errors.RepositoryNotFoundError):
            hint = "name one of its commits, tags or branches, or leave `revision` out"
            return InputError(f"{hub} has no revision {revision} of the model {repo}", hint=hint)
        if status == 401 and self._token and not isinstance(error, errors.RepositoryNotFoundError):
            return InputError(
                f"{hub} refuses this host's token for the model {repo}", hint=f"{_LOG_IN}, with a new one"
            )
        if status in (401, 403, 404):
            cause = f"{hub} has no model {repo}, or none that this host may read"
            return InputError(cause, hint=f"check its spelling; if it is private, {log_in}")
        hint = "try again later" + ("" if self._token or status != 429 else f", or {_LOG_IN} for a higher limit")
        return EnvkilnError(f"{hub} answers {status} for the model {repo}", hint=hint)

    def _without_the_mirror(self, text: str) -> str:
        host = self._mirror and urlsplit(self._mirror).hostname
        return redacted(text).replace(host, "${HF_ENDPOINT}") if host else redacted(text)
