"""Gets the audit of a built image, which describes the image's GPU code."""

from dataclasses import dataclass

from envkiln.base.progress import Reporter
from envkiln.image.oci import Image
from envkiln.judge.audit.result import Audit
from envkiln.judge.audit.store import cached_audit, examined
from envkiln.spec.needs import Needs
from envkiln.store.cache import Cache


@dataclass(frozen=True)
class KernelReader:
    cache: Cache
    reporter: Reporter
    needs: Needs

    def audit(self, image: Image, *, may_read: bool) -> Audit | None:
        """Return the image's audit. If it is not cached, audit the image if `may_read` is true, or else return None."""
        cached = cached_audit(image, self.cache, self.needs)
        return cached or (examined(image, self.cache, self.reporter, self.needs) if may_read else None)
