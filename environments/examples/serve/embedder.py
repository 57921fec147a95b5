"""Turns sentences into vectors, as sentence-transformers does for all-MiniLM-L6-v2."""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256


class Embedder:
    def __init__(self) -> None:
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json", local_files_only=True))
        tokenizer.truncation, tokenizer.padding = Truncation(MAX_TOKENS), Padding()
        self._tokenizer = tokenizer.compile()
        weights = hf_hub_download(MODEL, "onnx/model.onnx", local_files_only=True)
        self._session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])

    def embed(self, texts: list[str]) -> np.ndarray:
        """Return one row of length 1 for each text: the mean of its tokens' vectors, without the padding."""
        encodings = self._tokenizer.encode_batch(texts)
        inputs = {
            "input_ids": np.array([one.ids for one in encodings]),
            "attention_mask": np.array([one.attention_mask for one in encodings]),
            "token_type_ids": np.array([one.type_ids for one in encodings]),
        }
        (tokens,) = self._session.run(["last_hidden_state"], inputs)
        sums = (tokens * inputs["attention_mask"][:, :, None]).sum(axis=1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)
