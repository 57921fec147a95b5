"""Opens each locked file of a model: by the model's name if the image has huggingface_hub, or else by its path."""

import json
import os
import sys
from importlib import import_module

records, folder, repo, how = sys.argv[1:]
with open(os.path.join(records, "lock.json"), encoding="utf-8") as record:
    lock = json.load(record)
model = [one for one in lock.get("extends", {}).get("models", []) + lock.get("models", []) if one["repo"] == repo][-1]
for pin in model["files"]:
    if how == "name":
        path = import_module("huggingface_hub").hf_hub_download(repo, pin["path"])
    else:
        path = os.path.join(folder, repo, pin["path"])
    with open(path, "rb") as file:
        if file.seek(0, os.SEEK_END) != pin["size"] or model["commit"] not in os.path.realpath(os.path.dirname(path)):
            sys.exit(path + " is not the locked file")
