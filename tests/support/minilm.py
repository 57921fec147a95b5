"""Prints the embeddings of all-MiniLM-L6-v2, straight from its authors' weights and with NumPy alone.

It shares no tokenizer, model file or runtime with the example that it checks. Each word must be in the vocabulary.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np

LAYERS, HEADS = 6, 12


def read_weights(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: np.frombuffer(data[start + one["data_offsets"][0] : start + one["data_offsets"][1]], "<f4")
        .reshape(one["shape"])
        .astype(float)
        for name, one in json.loads(data[8:start]).items()
        if one.get("dtype") == "F32"
    }


def embedding(ids, weights):
    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def normed(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    tables = {kind: weights[f"embeddings.{kind}_embeddings.weight"] for kind in ("word", "position", "token_type")}
    x = normed(tables["word"][ids] + tables["position"][: len(ids)] + tables["token_type"][0], "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        query, key, value = (
            linear(x, f"{layer}.attention.self.{part}").reshape(len(ids), HEADS, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = np.exp(query @ key.swapaxes(1, 2) / math.sqrt(key.shape[-1]))
        attended = (scores / scores.sum(-1, keepdims=True) @ value).swapaxes(0, 1).reshape(x.shape)
        x = normed(x + linear(attended, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = linear(x, f"{layer}.intermediate.dense")
        wide = wide * (1 + np.vectorize(math.erf)(wide / math.sqrt(2))) / 2
        x = normed(x + linear(wide, f"{layer}.output.dense"), f"{layer}.output")
    return x.mean(0) / np.linalg.norm(x.mean(0))


if __name__ == "__main__":
    folder, *texts = sys.argv[1:]
    words = Path(folder, "vocab.txt").read_text().split("\n")
    found = read_weights(Path(folder, "model.safetensors"))
    sentences = ([words.index(word) for word in ("[CLS]", *text.lower().split(), "[SEP]")] for text in texts)
    print(json.dumps([embedding(ids, found).tolist() for ids in sentences]))
