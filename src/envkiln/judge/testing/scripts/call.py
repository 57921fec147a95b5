"""Runs a call's source from a real file, in an empty working folder, in an image's Python from 3.6 on.

numba's cache, multiprocessing and inspect all read the source again from its file.
"""

import os
import sys
import tempfile

path = os.path.join(tempfile.mkdtemp(), "envkiln_call.py")
with open(path, "wb") as file:
    file.write(os.fsencode(sys.argv[1]))
os.chdir(tempfile.mkdtemp())
# Many calls talk to a server of their own, and an image may name a proxy.
os.environ["no_proxy"] = os.environ["NO_PROXY"] = "*"
# With one stream, what the script printed last is the last line.
os.dup2(1, 2)
os.execv(sys.executable, [sys.executable, "-u", "-X", "faulthandler", path])
