"""find_sdist.py PROJECT FILE [INDEX]...: prints a file's address. `pip download` would run the code in it."""

import html
import re
import sys
from importlib import import_module
from urllib.parse import unquote, urldefrag, urljoin

from pip._internal.commands import create_command

project, file, *indexes = sys.argv[1:]
settings, _ = create_command("download").parse_args([])
session = import_module("pip._vendor.requests").Session()
for index in [*indexes, settings.index_url]:
    listing = "{}/{}/".format(index.rstrip("/"), project)
    page = session.get(listing, headers={"Accept": "text/html"}, timeout=60)
    for link in re.findall(r"""href=["']([^"']+)""", page.text):
        url = urldefrag(urljoin(page.url, html.unescape(link)))[0]
        if unquote(url.partition("?")[0]).endswith("/" + file):
            print(url)
            sys.exit()
sys.exit("error: no index has " + file)
