"""Runs a call's script from a real file, in an empty working folder, under an image's Python (3.6 or later).

The file is needed because numba's cache, multiprocessing and inspect all read the source again.
"""

import os
import sys
import tempfile

path = os.path.join(tempfile.mkdtemp(), "envkiln_call.py")
with open(path, "wb") as file:
    file.write(os.fsencode(sys.argv[1]))
os.chdir(tempfile.mkdtemp())
# Many calls talk to their own local server, so bypass any proxy that the image sets.
os.environ["no_proxy"] = os.environ["NO_PROXY"] = "*"
# Merge stderr into stdout, so that the last line is really the last thing that the script printed.
os.dup2(1, 2)
os.execv(sys.executable, [sys.executable, "-u", "-X", "faulthandler", path])
