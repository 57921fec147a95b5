"""Runs uv's resolver, so that nothing of this host's settings enters a lock and no secret leaves a trace."""

import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import uv

from envkiln.base.addresses import has_secrets
from envkiln.base.log import log
from envkiln.base.process import ProgramError, output_of
from envkiln.lock.conda import Unsolvable
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors
from envkiln.store.fetch.simple_index import lets_us_in

_ONLY_ABOUT_THE_NETWORK = ("UV_HTTP_", "UV_CONCURRENT_", "UV_INSECURE_HOST", "UV_KEYRING_PROVIDER")


def compiled(wanted: Sequence[str], options: Sequence[str], indexes: Sequence[str], folder: Path, cache: Cache) -> str:
    """What `uv pip compile` prints. It works in `folder`."""
    (folder / "wanted.txt").write_text("\n".join(wanted))
    urls = mirrors.index_urls(indexes)
    log.debug("solve %s on %s", wanted, urls)
    # Its cache holds the address of every file that it saw.
    is_secret = any(map(has_secrets, mirrors.index_addresses(indexes)))
    command = [
        *(
            uv.find_uv_bin(),
            "pip",
            "compile",
            "wanted.txt",
            "--config-file=/dev/stdin",
            "--no-header",
            "--system-certs",
        ),
        *("--no-python-downloads", "--color=never", f"--python={sys.executable}"),
        f"--cache-dir={folder / 'cache' if is_secret else cache.entry('indexes', 'uv')}",
        *options,
    ]
    try:
        try:
            return _run(command, urls, [], folder)
        except ProgramError as error:
            projects = [found[0] for line in wanted if (found := re.match(r"[\w.-]+", line))]
            lenient = [url for url in urls[:-1] if "403" in error.output and lets_us_in(url, projects)]
            if not lenient:
                raise
            return _run(command, urls, lenient, folder)
    except ProgramError as error:
        if "No solution found" in error.output and not re.search("40[13] (Unauthorized|Forbidden)", error.output):
            raise Unsolvable(error.output[error.output.index("No solution found") :]) from None
        raise


def _run(command: Sequence[str], urls: Sequence[str], lenient: Sequence[str], folder: Path) -> str:
    """A 403 from one of the `lenient` means that it lacks a project."""
    tables = [
        f"[[index]]\nurl = {json.dumps(url, ensure_ascii=False)}\n"
        + ("ignore-error-codes = [403]\n" if url in lenient else "")
        for url in urls
    ]
    unset = dict.fromkeys(
        name for name in os.environ if name.startswith("UV_") and not name.startswith(_ONLY_ABOUT_THE_NETWORK)
    )
    settings = "".join(tables) + "default = true\n"
    return output_of(
        command, cwd=folder, env=unset, reads=settings, hint="check `indexes`, their credentials, and the network"
    )
