"""Each rule takes a `View` and yields findings. What they find depends on the image alone, so it is cached."""

from dataclasses import replace

from envkiln.audit.findings import Audit
from envkiln.audit.rules import copies, driver, files, frameworks, keys, linking, python
from envkiln.audit.view import View, is_listed

RULES = (
    copies.duplicate_libraries,
    copies.file_conflicts,
    driver.driver_libraries,
    driver.variables,
    files.damaged_binaries,
    files.link_loops,
    files.wrong_architecture,
    frameworks.builds,
    keys.private_keys,
    linking.missing_libraries,
    linking.missing_versions,
    linking.shadowing,
    python.numpy_abi,
    python.unmet_requirements,
)


def examine(view: View) -> Audit:
    kernels = {path: binary.kernels for path, binary in view.binaries.items() if binary.kernels}
    kernels |= {
        path: replace(each, has_functions=False) for path, each in kernels.items() if is_listed("opaque_kernels", path)
    }
    return Audit(tuple(finding for rule in RULES for finding in rule(view)), kernels, frameworks.cuda_in_use(view))
