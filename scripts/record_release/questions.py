"""The commands whose JSON is recorded, and which parts of it later versions must repeat."""

import shlex
from typing import Any, NamedTuple

_KINDS = {str: "<text>", bool: "<boolean>", int: "<number>", float: "<number>", dict: "<object>", list: "<list>"}


class Question(NamedTuple):
    """A command to record. The other fields list keys of its JSON, as `KEY` or `PARENT.KEY`; `answer` is the whole."""

    line: str
    free: str = ""
    """Keys whose values may change, but not their types: prose, times and estimates."""
    growing: str = ""
    """Keys whose lists may get more items."""
    untyped: str = ""
    """Keys that are null on some hosts."""

    @property
    def words(self) -> list[str]:
        return shlex.split(self.line)

    def pattern(self, answer: Any, path: str = ".answer") -> Any:
        """Return the answer as a pattern for tests/released/patterns.py."""

        def is_among(keys: str) -> bool:
            return any(path.endswith(f".{key}") for key in keys.split())

        if is_among(self.untyped):
            return "<anything>"
        if is_among(self.free):
            return _KINDS[type(answer)]
        if isinstance(answer, dict):
            return {key: self.pattern(value, f"{path}.{key}") for key, value in answer.items()}
        if not isinstance(answer, list):
            return answer
        items = [self.pattern(item, path) for item in answer]
        if is_among(self.growing):
            return [*{repr(item): item for item in items}.values(), "<more>"]
        return items


_GPU_LOCKS = "environments/locks/gpu/py3.12-cuda"
_PUBLISH_LARGE = "publish -f environments/large.yaml --output build/large --release build/large.json"

QUESTIONS = {
    # In order, in one copy of the project.
    "made-up": [
        Question("list --platform linux/amd64 'p*' gpu"),
        Question("lock --check"),
        Question("lock", free="notes held_back"),
        Question("check gpu", free="reason"),
        Question("check gpu --allow-unknown", free="reason"),
        Question("build --frozen", free="reused holds"),
        Question("build packages --offline --verify releases/matrix.json"),
        Question("check", free="reason"),
        Question("audit gpu:py3.12-cuda12.4 -v", free="message", growing="findings"),
        Question("audit gpu --node v100", free="message", growing="findings"),
        Question("diff releases/matrix.json environments/matrix.yaml", free="answer.old answer.new"),
        Question("diff environments/matrix.yaml environments/changed.yaml --cell packages", free="bytes"),
        Question(
            f"diff {_GPU_LOCKS}11.8.amd64.json {_GPU_LOCKS}12.4.amd64.json",
            free="bytes reason",
            growing="gpus_gained gpus_lost",
        ),
        Question("sbom packages", free="serialNumber", growing="components dependencies"),
        Question("sbom packages --provenance", free="version.envkiln", growing="resolvedDependencies"),
        Question(
            "publish packages settings --to {registry}/ml --version 2", free="sent.digest sent.size", growing="sent"
        ),
        Question("publish packages --to {registry}/ml --version 3", free="sent.digest sent.size", growing="sent"),
        Question("release list --registry {registry}/ml", free="date"),
        Question("release find plain --registry {registry}/ml", free="date"),
        Question("release rollback packages --to 2 --dry-run --registry {registry}/ml", untyped="reason"),
        Question("release retire --keep 1 --registry {registry}/ml", free="date", untyped="reason"),
        Question(
            "use packages --on kubernetes --release releases/matrix.json -- true", free="text", growing="warnings"
        ),
        Question("scan packages --advisories environments/advisories", free="reason", growing="uncovered"),
        Question("scan packages --licences"),
        Question("why packages plain", free="chain notes"),
        Question("lock packages --export conda-explicit", free="text warnings notes"),
        Question("export packages --format oci-archive --format docker-archive --format sif --format sqsh"),
        Question("release --release releases/matrix.json"),
        Question("release --release releases/matrix.json --determined packages 'gpu:*12.4'"),
        Question("report --release releases/matrix.json"),
        Question("render --output rendered packages"),
        Question("vendor --to more-vendor", free="inputs copied size"),
        Question("cloud lock on-premises"),
        Question("cloud render hosted"),
        Question("cloud validate hosted --cloud aws"),
        Question("cloud build on-premises --frozen"),
        Question("cloud publish on-premises"),
        Question("cloud list on-premises", free="created"),
        Question("cloud retire on-premises --keep 1", free="created reason"),
        Question("cloud determined --release machine-images.json"),
        Question("build settings --frozen --label commit=0123abc --output build/labelled", free="reused holds"),
        Question("ci --changed-since releases/matrix.json"),
        Question(f"{_PUBLISH_LARGE} --to {{registry}}/v1 --lazy v1", free="sent"),
        # A version 2 index is a part of the published image, and depends on which files the image's tests have read.
        Question(f"{_PUBLISH_LARGE} --to {{registry}}/v2 --lazy v2", free="sent digest reference platforms"),
        *(
            Question(f"use settings --on {tool} --release releases/matrix.json", free="text", growing="warnings")
            for tool in ("docker", "devcontainer")
        ),
        Question("cache size", free="path size kinds"),
        Question("cache verify", free="whole not_checked"),
        Question("cache gc --unused-days 100000", free="removed freed"),
        Question("prune"),
        Question("import environments/files/environment.yml --name again --offline", free="notes"),
        Question("import environments/files/Dockerfile --name app --offline", free="notes"),
        Question("init -f new/matrix.yaml", free="next", growing="written"),
        Question("init --ci github --to registry.example.com/ml", free="next", growing="written"),
        Question("init --ci gitlab", free="next", growing="written"),
        Question("doctor", free="ok detail", growing="answer", untyped="hint"),
        Question("completion bash", free="script"),
    ],
    # Locked anew each time, for the commands that need a real system.
    "fresh": [
        Question("run tiny --user 12345 -- sh -c 'id -u; echo error >&2; exit 3'"),
        Question("test --profile kubernetes", free="message seconds", growing="answer"),
        Question("ci", free="digest message seconds", growing="checks"),
        Question(
            "lock --update --dry-run", free="state changes notable notes reasons packages download_size held_back"
        ),
    ],
}
