"""Serves the made-up models, and the files that the golden project names by URL."""

import hashlib
from contextlib import contextmanager

from released.golden.made_up.archives import LARGE
from support.hub import hub_for

_PLAIN = {"/words.txt": b"one\ntwo\n", "/tool": b"#!/bin/sh\n", "/library": b"a downloaded library\n"}
_LARGE_MODEL = {
    "config.json": b'{"model_type": "bert"}',
    "model.safetensors": bytes(LARGE),
    "pytorch_model.bin": b"a second copy of the weights",
}
_TAGGED_MODEL = {"tokenizer.json": b"{}", "onnx/model.onnx": b"small weights", "model.safetensors": b"not requested"}


@contextmanager
def downloads_for(golden):
    """Point the project at the servers, and yield each file's bytes by its hash."""
    with hub_for(golden) as hub:
        hub.publish("made-up/large", _LARGE_MODEL, pipeline_tag="feature-extraction", library_name="transformers")
        hub.publish("made-up/tagged", _TAGGED_MODEL, ref="v1")
        hub.plain |= _PLAIN
        golden.env["DOWNLOADS"] = hub.storage
        files = (data for some in (_PLAIN, _LARGE_MODEL, _TAGGED_MODEL) for data in some.values())
        yield {hashlib.sha256(data).hexdigest(): data for data in files}
