"""The GPU code of a built image, as the audit finds it."""

from dataclasses import dataclass, field

from envkiln.base.progress import Reporter
from envkiln.cuda.fit import Library
from envkiln.image.oci import Image
from envkiln.judge.audit.result import Audit
from envkiln.judge.audit.store import cached_audit, examined
from envkiln.spec.needs import Needs, shipped_needs
from envkiln.store.cache import Cache


@dataclass(frozen=True)
class KernelReader:
    cache: Cache
    reporter: Reporter
    needs: Needs = field(default_factory=shipped_needs)

    def audit(self, image: Image, *, may_read: bool) -> Audit | None:
        """None if no audit has read the image, and we may not."""
        cached = cached_audit(image, self.cache, self.needs)
        return cached or (examined(image, self.cache, self.reporter, self.needs) if may_read else None)

    def libraries(self, image: Image, *, may_read: bool) -> list[Library] | None:
        audit = self.audit(image, may_read=may_read)
        return audit.libraries if audit else None
