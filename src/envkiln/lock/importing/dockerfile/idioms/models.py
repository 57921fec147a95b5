"""Downloads of models into the cache of Hugging Face's libraries."""

import re

from envkiln.lock.importing.dockerfile.drafting.lifting import Lifting, read_options, require
from envkiln.lock.importing.dockerfile.drafting.variables import is_known


def _download(at: Lifting) -> bool:
    at.require_plain()
    options = read_options(at.arguments, "", "revision= quiet resume-download")
    require(len(options.operands) > 1 and options.operands[0] == "download" and is_known(*at.arguments))
    _, repository, *files = options.operands
    # The Dockerfile may use the cache's folder by its path.
    require(
        re.fullmatch(r"[\w.-]+(/[\w.-]+)?", repository)
        and not any(name.startswith("HF_H") for name in at.draft.variables)
    )
    keys = {"repo": repository, "revision": options.last("--revision"), "only": files}
    if earlier := at.draft.models.get(repository):
        require(earlier.value.get("revision", "") == keys["revision"] and bool(files) == ("only" in earlier.value))
        keys["only"] = [*dict.fromkeys([*earlier.value.get("only", ()), *files])]
    at.draft.models[repository] = at.said({key: value for key, value in keys.items() if value})
    at.draft.models_by.add(at.command.key)
    return True


LIFTERS = {"huggingface-cli|hf": _download}
