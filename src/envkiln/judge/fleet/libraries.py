"""The GPU code of a built image, as the audit finds it."""

from dataclasses import dataclass

from envkiln.base.progress import Reporter
from envkiln.cuda.fit import Library, libraries_of
from envkiln.image.oci import Image
from envkiln.judge.audit.auditor import audit_image
from envkiln.judge.audit.result import Audit
from envkiln.judge.audit.store import cached_audit
from envkiln.store.cache import Cache


@dataclass(frozen=True)
class KernelReader:
    cache: Cache
    reporter: Reporter

    def audit(self, image: Image, *, may_read: bool) -> Audit | None:
        """None if no audit has read the image, and we may not."""
        return cached_audit(image, self.cache) or (audit_image(image, self.cache, self.reporter) if may_read else None)

    def libraries(self, image: Image, *, may_read: bool) -> list[Library] | None:
        audit = self.audit(image, may_read=may_read)
        return libraries_of(audit.kernels) if audit else None
