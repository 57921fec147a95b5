"""A made-up project that publishes one image after another."""

import json
from dataclasses import dataclass

from envkiln.image.artifact import documents_artifact
from envkiln.image.oci import canonical, digest_of
from support.registries import Registry
from support.workspace import Workspace

TAG = "py3.12-cpu"


@dataclass
class Publisher:
    workspace: Workspace
    registry: Registry
    address: str = ""
    """Where the registry is reached, if that is through a front."""

    def __post_init__(self):
        self.workspace.env |= self.registry.env | {"ENVKILN_CRANE": str(self.registry.crane_path)}

    @property
    def prefix(self):
        return f"{self.address or self.registry.address}/ml"

    def build(self, **contents):
        """Make a matrix with these environments, each of whose images is decided by its content."""
        lines = "".join(f"  {name}: {{env: {{CONTENT: c{content}}}}}\n" for name, content in contents.items())
        defaults = "{base: 'oci:../base', python: 3.12, conda_cli: false, bytecode: false}"
        self.workspace.write("matrix.yaml", f"defaults: {defaults}\nenvironments:\n{lines}")
        return {row["cell"].partition(":")[0]: row["digest"] for row in self.workspace.json("build")}

    def publish(self, version, *flags, **contents):
        """Returns the digest of the first environment."""
        digests = self.build(**contents)
        self.workspace.envkiln("publish", "--to", self.prefix, *([f"--version={version}"] if version else []), *flags)
        return digests[next(iter(contents))]

    def release(self, *words, **options):
        return self.workspace.envkiln("release", *words, "--registry", self.prefix, **options)

    def rows(self, *words):
        return json.loads(self.release(*words, "--json").stdout)

    def roll_back(self, *words):
        """Returns the version that each tag has moved to."""
        return {row["cell"].partition(":")[0]: row["version"] for row in self.rows("rollback", *words) if row["moved"]}

    def current(self, environment="app"):
        return self.registry.digest(f"ml/{environment}", TAG)

    def has(self, digest, environment="app"):
        return self.registry.get(f"ml/{environment}/manifests/{digest}").ok

    def stranger(self):
        """A folder with no project, on a machine with no cache."""
        (folder := self.workspace.path.with_name("stranger")).mkdir(exist_ok=True)
        return Workspace(folder, folder.with_name("stranger-cache"), self.workspace.env)

    def rewrite_records(self, environment="app", edit=lambda record: record):
        """Turn each record into one of the first format, with its own artifact type and no copy as a blob."""
        registry, repository, kind = self.registry, f"ml/{environment}", "application/vnd.envkiln.release.v1+json"
        for number, tag in enumerate(tag for tag in registry.tags(repository) if ".release-" in tag):
            manifest = registry.get(f"{repository}/manifests/{tag}")
            record = edit(json.loads(manifest.json()["annotations"]["envkiln.release"]))
            first = documents_artifact(kind, [], {"envkiln.release": json.dumps(record)})
            entries, sbom = manifest.json()["layers"][:2]
            document = json.loads(first.manifests[first.digest]) | {"layers": [entries | {"mediaType": kind}, sbom]}
            registry.crane("delete", f"{registry.address}/{repository}@{digest_of(manifest.content)}")
            if tag in registry.tags(repository):
                registry.crane("delete", f"{registry.address}/{repository}:{tag}")
            registry.put(f"{repository}/manifests/{tag[:71]}.release-{number:012x}-1", canonical(document))
