"""One machine's images in one project: their family, labels and sharing."""

from datetime import UTC, datetime
from typing import Any

from envkiln.cloud.google.compute import Compute
from envkiln.cloud.machine import Machine
from envkiln.cloud.model import GoogleImages
from envkiln.cloud.target import Existing, Recipe
from envkiln.errors import EnvkilnError
from envkiln.progress import Reporter

_USER = "roles/compute.imageUser"
_EVERYONE = "allAuthenticatedUsers"
# The version of IAM's policies that keeps their conditions.
_POLICY_VERSION = 3


class Images:
    def __init__(self, machine: Machine, spec: GoogleImages, builder: str, reporter: Reporter) -> None:
        self.compute = Compute()
        self.collection = f"projects/{spec.project}/global/images"
        self._spec = spec
        self._reporter = reporter
        self._ours = {"envkiln-machine": str(machine.name), "envkiln-builder": builder}
        self._family = f"envkiln-{machine.name}" + ("-qemu" if builder == "qemu" else "")

    def path(self, recipe: Recipe) -> str:
        return f"{self.collection}/{recipe.name}"

    def labels(self, recipe: Recipe) -> dict[str, str]:
        """A label holds 63 characters, one less than a SHA-256 has."""
        hashes = {"envkiln-inputs": recipe.inputs[:63], "envkiln-locks": recipe.contents.locks[:63]}
        return {**self._spec.labels, **self._ours, **hashes}

    def has(self, recipe: Recipe) -> bool:
        """A failed image is removed, since it holds the name."""
        image = self.compute.get(self.path(recipe))
        if image and image["status"] == "FAILED":
            self.compute.change("DELETE", self.path(recipe))
            return False
        if image and image["status"] != "READY":
            raise EnvkilnError(f"{self.path(recipe)} is still {image['status'].lower()}", hint="run this again later")
        return bool(image)

    def publish(self, recipe: Recipe) -> dict[str, str]:
        """The image joins its family last, so that whoever follows the family may use it."""
        path = self.path(recipe)
        image = self.compute.get(path)
        if (labels := image.get("labels", {}) | self.labels(recipe)) != image.get("labels"):
            body = {"labels": labels, "labelFingerprint": image["labelFingerprint"]}
            self.compute.change("POST", f"{path}/setLabels", body)
        self._share(path)
        if image.get("family") != self._family:
            self.compute.change("PATCH", path, {"family": self._family})
        return {"family": f"{self.collection}/family/{self._family}"}

    def existing(self) -> list[Existing]:
        wanted = " AND ".join(f'(labels.{key} = "{value}")' for key, value in self._ours.items())
        return [
            Existing(
                str(self._spec.project),
                f"{self.collection}/{each['name']}",
                each["name"],
                datetime.fromisoformat(each["creationTimestamp"]).astimezone(UTC),
                each["status"].lower(),
                each["status"] == "READY",
            )
            for each in self.compute.items(self.collection, filter=wanted)
            if self._is_ours(each)
        ]

    def uses(self) -> dict[str, str]:
        uses = {}
        if newest := self.compute.get(f"{self.collection}/family/{self._family}"):
            uses[newest["name"]] = f"the newest of the family {self._family}"
        for template in self.compute.everywhere(self._spec.project, "instanceTemplates"):
            for disk in template["properties"].get("disks", ()):
                uses[disk.get("initializeParams", {}).get("sourceImage", "")] = f"in template {template['name']}"
        for disk in self.compute.everywhere(self._spec.project, "disks"):
            uses[disk.get("sourceImage", "")] = f"the source of disk {disk['name']}"
        # Templates may name an image without its project.
        return {f"{self.collection}/{link.rpartition('/')[2]}": use for link, use in uses.items()}

    def remove(self, image: Existing) -> None:
        self.compute.change("DELETE", image.id)

    def _is_ours(self, image: Any) -> bool:
        labels = image.get("labels", {})
        name = f"envkiln-{self._ours['envkiln-machine']}-{labels.get('envkiln-inputs', '')[:12]}"
        return bool(self._ours.items() <= labels.items() and image["name"] == name)

    def _share(self, path: str) -> None:
        policy = self.compute.get(f"{path}/getIamPolicy?optionsRequestedPolicyVersion={_POLICY_VERSION}")
        bindings = policy.get("bindings", [])
        others = [each for each in bindings if each["role"] != _USER or "condition" in each]
        granted = {member for each in bindings if each not in others for member in each["members"]}
        wanted = {*self._spec.share_with, *([_EVERYONE] if self._spec.public else [])}
        if granted != wanted:
            ours = [{"role": _USER, "members": sorted(wanted)}] if wanted else []
            changed = policy | {"bindings": others + ours, "version": _POLICY_VERSION}
            self.compute.post(f"{path}/setIamPolicy", {"policy": changed})
        if revoked := sorted(granted - wanted):
            self._reporter.warn(f"{path} is no longer shared with {', '.join(revoked)}")
