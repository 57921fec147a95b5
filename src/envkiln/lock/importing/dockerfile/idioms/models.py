"""Converts `hf download` and `huggingface-cli download` to the `models` key."""

import re

from envkiln.lock.importing.dockerfile.drafting.lifting import Lifting, read_options, require
from envkiln.lock.importing.dockerfile.drafting.variables import is_known


def _download(at: Lifting) -> bool:
    at.require_plain()
    options = read_options(at.arguments, "", "revision= quiet resume-download")
    require(len(options.operands) > 1 and options.operands[0] == "download" and is_known(*at.arguments))
    _, repository, *files = options.operands
    # If the Dockerfile sets HF_HOME or the like, it may rely on the cache's path, so the download stays a step.
    require(
        re.fullmatch(r"[\w.-]+(/[\w.-]+)?", repository)
        and not any(name.startswith("HF_H") for name in at.draft.variables)
    )
    keys = {"repo": repository, "revision": options.last("--revision"), "only": files}
    if earlier := at.draft.models.get(repository):
        require(earlier.value.get("revision", "") == keys["revision"] and bool(files) == ("only" in earlier.value))
        keys["only"] = [*dict.fromkeys([*earlier.value.get("only", ()), *files])]
    at.draft.models[repository] = at.traced({key: value for key, value in keys.items() if value})
    at.draft.models_by.add(at.command.key)
    return True


LIFTERS = {"huggingface-cli|hf": _download}
