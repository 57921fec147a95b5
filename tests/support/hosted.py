"""The rules of hosted registries, in front of the `registry` fixture. Each class says where its rules are from."""

import json
from contextlib import contextmanager

import requests

from envkiln.image.oci import INDEX, digest_of
from support.registries import front_of, refusal, route_of


class Hosted:
    """It follows the manifests that pass through it. A subclass answers some requests itself."""

    def __init__(self, registry):
        self.registry = registry
        self.manifests = {}

    @classmethod
    @contextmanager
    def before(cls, registry):
        service = cls(registry)
        with front_of(registry.address, service._answer) as service.address:
            yield service

    def own_answer(self, request, repository, kind, name):
        raise NotImplementedError

    def tags_of(self, repository, digest):
        return [tag for tag in self.registry.tags(repository) if self.registry.digest(repository, tag) == digest]

    def collect_garbage(self):
        """Delete each manifest that no tag leads to, and that is not attached to one that stays."""
        kept = {key for key in self.manifests if self.tags_of(*key)}
        while more := {key for key in self.manifests.keys() - kept if kept & self._holders(*key)}:
            kept |= more
        for key in self.manifests.keys() - kept:
            self._delete(*key)

    def _holders(self, repository, digest):
        subject = self.manifests[repository, digest].get("subject", {}).get("digest")
        return {(repository, one) for one in (subject, *self._indexes_with(repository, digest))}

    def _indexes_with(self, repository, digest):
        here = ((one, document) for (name, one), document in self.manifests.items() if name == repository)
        return [one for one, document in here if digest in (child["digest"] for child in document.get("manifests", ()))]

    def _delete(self, repository, name):
        requests.delete(f"http://{self.registry.address}/v2/{repository}/manifests/{name}").raise_for_status()
        self.manifests.pop((repository, name), None)

    def _answer(self, request):
        repository, kind, name = route_of(request)
        if own := self.own_answer(request, repository, kind, name):
            return own
        if (request.command, kind) == ("PUT", "manifests"):
            self.manifests[repository, digest_of(request.body)] = json.loads(request.body)
        return None


class GitLab(Hosted):
    """With its metadata database, as on GitLab.com. The types are from the registry's docs/supported-media-types.md."""

    TYPES = frozenset(
        {
            "application/json",
            "application/octet-stream",
            "application/vnd.cyclonedx+json",
            "application/vnd.in-toto+json",
            "application/vnd.oci.empty.v1+json",
            "application/vnd.oci.image.config.v1+json",
            *(f"application/vnd.oci.image.layer.v1.tar{ending}" for ending in ("", "+gzip", "+zstd")),
        }
    )

    def own_answer(self, request, repository, kind, name):
        if (request.command, kind) == ("PUT", "manifests") and "config" in (document := json.loads(request.body)):
            types = {part["mediaType"] for part in (document["config"], *document["layers"])}
            if unknown := (types | {document.get("artifactType", "application/json")}) - self.TYPES:
                return refusal(400, "MANIFEST_INVALID", f"manifest invalid; unknown media type: {min(unknown)}")
        if request.command == "DELETE" and (repository, name) in self.manifests:
            if self._is_listed(repository, name):
                return refusal(409, "MANIFEST_REFERENCED", "manifest referenced by a manifest list")
            if any(document.get("subject", {}).get("digest") == name for document in self.manifests.values()):
                return refusal(500, "UNKNOWN", "unknown error")
            for one in (*self.tags_of(repository, name), name):
                self._delete(repository, one)
            return 202, {}
        return None

    def _is_listed(self, repository, digest):
        """A list of referrers that a longer one has replaced has no tag, and counts as collected."""
        return any(self.tags_of(repository, index) for index in self._indexes_with(repository, digest))


class Quay(Hosted):
    """As in its endpoints/v2/manifest.py, it deletes only tags. A manifest stays readable until it is collected."""

    def own_answer(self, request, repository, kind, name):
        if kind == "referrers":
            return 200, {"schemaVersion": 2, "mediaType": INDEX, "manifests": []}, {"Content-Type": INDEX}
        if request.command == "DELETE" and name.startswith("sha256:"):
            if not (tags := self.tags_of(repository, name)):
                return refusal(404, "MANIFEST_UNKNOWN", "manifest unknown")
            for tag in tags:
                self._delete(repository, tag)
            return 202, {}
        return None


class Ghcr(Hosted):
    """It deletes only through GitHub's own API."""

    def own_answer(self, request, repository, kind, name):
        return refusal(405, "UNSUPPORTED", "The operation is unsupported.") if request.command == "DELETE" else None


class DockerHub(Hosted):
    """By Docker's page on pull limits, each GET of a manifest is a pull, and a HEAD is none. It has no catalog."""

    pulls = 0
    quota = 100

    def own_answer(self, request, repository, kind, name):
        if request.path.startswith("/v2/_catalog"):
            return refusal(401, "UNAUTHORIZED", "authentication required")
        if (request.command, kind) == ("GET", "manifests"):
            self.pulls += 1
            if self.pulls > self.quota:
                return refusal(429, "TOOMANYREQUESTS", "You have reached your pull rate limit.")
        return None
