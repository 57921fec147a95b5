"""One machine's images in one project: their family, labels and sharing."""

from datetime import UTC, datetime
from typing import Any

from envkiln.base.errors import EnvkilnError
from envkiln.base.progress import Reporter
from envkiln.ship.cloud.machine.machine import Machine
from envkiln.ship.cloud.machine.sections import GoogleImages
from envkiln.ship.cloud.machine.target import ListedImage, MachineBuild
from envkiln.ship.cloud.targets.google.compute import Compute

_USER = "roles/compute.imageUser"
_EVERYONE = "allAuthenticatedUsers"
# Only this version of an IAM policy includes the conditions of its bindings.
_POLICY_VERSION = 3


class Images:
    def __init__(self, machine: Machine, spec: GoogleImages, builder: str, reporter: Reporter) -> None:
        self.compute = Compute()
        self.collection = f"projects/{spec.project}/global/images"
        self._spec = spec
        self._reporter = reporter
        self._ours = {"envkiln-machine": str(machine.name), "envkiln-builder": builder}
        self._family = f"envkiln-{machine.name}" + ("-qemu" if builder == "qemu" else "")

    def path(self, build: MachineBuild) -> str:
        return f"{self.collection}/{build.name}"

    def labels(self, build: MachineBuild) -> dict[str, str]:
        """Return the image's labels. Hashes are cut to 63 characters, which is the most that a label can have."""
        hashes = {"envkiln-inputs": build.inputs[:63], "envkiln-locks": build.contents.locks[:63]}
        return {**self._spec.labels, **self._ours, **hashes}

    def peek(self, build: MachineBuild) -> str | None:
        image = self.compute.get(self.path(build))
        return self.path(build) if image and image["status"] != "FAILED" else None

    def has(self, build: MachineBuild) -> bool:
        """Return whether the build's image is ready. Remove a failed image, which blocks the name."""
        image = self.compute.get(self.path(build))
        if image and image["status"] == "FAILED":
            self.compute.change("DELETE", self.path(build))
            return False
        if image and image["status"] != "READY":
            raise EnvkilnError(f"{self.path(build)} is still {image['status'].lower()}", hint="run this again later")
        return bool(image)

    def publish(self, build: MachineBuild) -> dict[str, str]:
        """Label and share the image, then add it to its family, so that users of the family can already access it."""
        path = self.path(build)
        image = self.compute.get(path)
        if (labels := image.get("labels", {}) | self.labels(build)) != image.get("labels"):
            body = {"labels": labels, "labelFingerprint": image["labelFingerprint"]}
            self.compute.change("POST", f"{path}/setLabels", body)
        self._share(path)
        if image.get("family") != self._family:
            self.compute.change("PATCH", path, {"family": self._family})
        return {"family": f"{self.collection}/family/{self._family}"}

    def existing(self) -> list[ListedImage]:
        wanted = " AND ".join(f'(labels.{key} = "{value}")' for key, value in self._ours.items())
        return [
            ListedImage(
                str(self._spec.project),
                f"{self.collection}/{image['name']}",
                image["name"],
                datetime.fromisoformat(image["creationTimestamp"]).astimezone(UTC),
                image["status"].lower(),
                image["status"] == "READY",
            )
            for image in self.compute.items(self.collection, filter=wanted)
            if self._is_ours(image)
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

    def is_shared(self, image: ListedImage) -> bool:
        """Return whether anyone has a role on the image itself, which may let them start it in another project."""
        return any(binding.get("members") for binding in self._policy(image.id).get("bindings", ()))

    def remove(self, image: ListedImage) -> None:
        self.compute.change("DELETE", image.id)

    def _is_ours(self, image: Any) -> bool:
        labels = image.get("labels", {})
        name = f"envkiln-{self._ours['envkiln-machine']}-{labels.get('envkiln-inputs', '')[:12]}"
        return bool(self._ours.items() <= labels.items() and image["name"] == name)

    def _policy(self, path: str) -> Any:
        return self.compute.get(f"{path}/getIamPolicy?optionsRequestedPolicyVersion={_POLICY_VERSION}") or {}

    def _share(self, path: str) -> None:
        policy = self._policy(path)
        bindings = policy.get("bindings", [])
        others = [binding for binding in bindings if binding["role"] != _USER or "condition" in binding]
        granted = {member for binding in bindings if binding not in others for member in binding["members"]}
        wanted = {*self._spec.share_with, *([_EVERYONE] if self._spec.public else [])}
        if granted != wanted:
            ours = [{"role": _USER, "members": sorted(wanted)}] if wanted else []
            changed = policy | {"bindings": others + ours, "version": _POLICY_VERSION}
            self.compute.post(f"{path}/setIamPolicy", {"policy": changed})
        if revoked := sorted(granted - wanted):
            self._reporter.warn(f"{path} is no longer shared with {', '.join(revoked)}")
