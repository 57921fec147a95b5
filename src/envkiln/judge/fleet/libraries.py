"""The GPU code of a built image, as the audit finds it."""

from dataclasses import dataclass

from envkiln.base.progress import Reporter
from envkiln.cuda.kernels import essential_kernels
from envkiln.image.oci import Image
from envkiln.judge.audit.auditor import audit_image
from envkiln.judge.audit.result import Audit
from envkiln.judge.audit.store import cached_audit
from envkiln.judge.fleet.verdict import Library
from envkiln.store.cache import Cache


@dataclass(frozen=True)
class KernelReader:
    cache: Cache
    reporter: Reporter

    def libraries(self, image: Image, *, may_read: bool) -> list[Library] | None:
        """The libraries with GPU code. None if no audit has read the image, and we may not."""
        audit = cached_audit(image, self.cache) or (audit_image(image, self.cache, self.reporter) if may_read else None)
        return libraries_in(audit) if audit else None


def libraries_in(audit: Audit) -> list[Library]:
    essential = essential_kernels(audit.kernels)
    return [
        Library(path, library.code_targets, library.ptx_targets, path in essential)
        for path, library in (essential | dict(audit.kernels)).items()
        if library.has_functions
    ]
