"""Compiles the newest edition's libnss_envkiln for each architecture, next to its source or into a given folder.

The results are kept in the repository, since otherwise every image would need a compiler. A test compiles them again
and compares the bytes.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from envkiln.base.platforms import PLATFORMS
from envkiln.model.editions import editions, newest_edition
from envkiln.model.ordinary_system import NSS_MODULE, nss_module_file

COMPILER = "ziglang==0.13.0"
"""The wheel that provides clang, a linker, and glibc's headers for both architectures."""
OLDEST_GLIBC = "2.17"
FLAGS = ("-std=c11", "-Os", "-s", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-Wl,-soname,{NSS_MODULE}")


def build(output: Path | None = None) -> None:
    source = editions()[newest_edition()].path("any-uid/nss_envkiln.c")
    with TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", scratch, COMPILER], check=True)
        env = os.environ | {"ZIG_GLOBAL_CACHE_DIR": f"{scratch}/cache", "ZIG_LOCAL_CACHE_DIR": f"{scratch}/cache"}
        for platform in PLATFORMS.values():
            module = (output or source.parent).absolute() / Path(nss_module_file(platform)).name
            target = f"--target={platform.machine}-linux-gnu.{OLDEST_GLIBC}"
            command = [f"{scratch}/ziglang/zig", "cc", target, *FLAGS, source.name, "-o", str(module)]
            subprocess.run(command, cwd=source.parent, env=env, check=True)
            module.chmod(0o644)


if __name__ == "__main__":
    build(*map(Path, sys.argv[1:]))
