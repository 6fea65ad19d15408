"""A sentence encoder on ONNX Runtime, for the dense channel. It needs the extra `encoder`."""

import functools
import json
import os
import sys
import threading
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from shoal.errors import ShoalError
from shoal.vectors.parameters import EmbeddingParameters

_MAX_CHARACTERS_PER_TOKEN = 16
_TOKEN_BATCH_SIZE = 2048  # tokens in one inference call
_MAX_CACHED_TEXTS = 20_000  # texts; at most about 110 MB with MiniLM
_MODEL_FILES = ("onnx/model.onnx", "model.onnx")
_POOLING_FILE = "1_Pooling/config.json"
_MAX_ONNXRUNTIME_PYTHON = (3, 14)  # the latest Python version that onnxruntime has a build for


class Encoder:
    """A thread-safe sentence encoder with a cache of recent texts.

    `model` is a local directory or a Hugging Face repository id. Each text is truncated to `max_tokens`
    tokens. Raises ShoalError if the model cannot be loaded.
    """

    def __init__(self, model: str, max_tokens: int = EmbeddingParameters.max_encoder_tokens) -> None:
        self._max_characters = _MAX_CHARACTERS_PER_TOKEN * max_tokens
        try:
            import onnxruntime
            from tokenizers import Tokenizer, Truncation

            directory = _resolve_model_directory(model)
        except ImportError as error:
            raise ShoalError(
                f"The encoder {model} needs {error.name}, which is not installed. {_format_install_hint()}"
            ) from error
        onnx_path = next((directory / name for name in _MODEL_FILES if (directory / name).is_file()), None)
        if onnx_path is None or not (directory / "tokenizer.json").is_file():
            raise ShoalError(
                f"The encoder {model} lacks tokenizer.json or an ONNX file ({' or '.join(_MODEL_FILES)}). "
                "Specify a model exported to ONNX, such as Xenova/all-MiniLM-L6-v2."
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            tokenizer = Tokenizer.from_file(directory / "tokenizer.json")
            tokenizer.padding, tokenizer.truncation = None, Truncation(max_tokens)
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(onnx_path, options, ["CPUExecutionProvider"])
            pooling = (
                json.loads((directory / _POOLING_FILE).read_text())
                if (directory / _POOLING_FILE).exists()
                else {}
            )
            self._uses_cls_pooling = bool(pooling.get("pooling_mode_cls_token"))
            # The embedding of a fixed sentence distinguishes models that have the same name.
            self.fingerprint = self._run_inference(
                np.array([self._tokenizer.encode("A shoal of fish.").ids])
            )[0]
        except Exception as error:  # neither library has a base class for its errors
            raise ShoalError(
                f"The encoder {model} failed to load or run: {_get_first_line(error)}"
            ) from error
        self.dimensions = len(self.fingerprint)
        self._cache: dict[str, np.ndarray] = {}
        self._lock = threading.Lock()

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Return the embeddings of `texts`, float32 [texts, dimensions].

        Recent texts are served from the cache, because a bootstrap vectorises part of its corpus twice.
        """
        truncated_texts = [text[: self._max_characters].encode(errors="replace").decode() for text in texts]
        with self._lock:
            uncached_texts = [text for text in dict.fromkeys(truncated_texts) if text not in self._cache]
            self._cache.update(
                zip(uncached_texts, map(np.copy, self._encode_uncached(uncached_texts)), strict=True)
            )
            vectors = np.array([self._cache[text] for text in truncated_texts], np.float32)
            for text in list(islice(self._cache, max(len(self._cache) - _MAX_CACHED_TEXTS, 0))):
                del self._cache[text]
        return vectors.reshape(len(texts), self.dimensions)

    def _encode_uncached(self, texts: list[str]) -> np.ndarray:
        """Return the embeddings of `texts`, in batches of equal token count so that no padding is needed."""
        token_ids = [encoding.ids for encoding in self._tokenizer.encode_batch(texts)]
        lengths = np.array([len(ids) for ids in token_ids])
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        for length in np.unique(lengths[lengths > 0]):
            rows = np.flatnonzero(lengths == length)
            for batch_rows in np.array_split(rows, -(-len(rows) * length // _TOKEN_BATCH_SIZE)):
                vectors[batch_rows] = self._run_inference(np.array([token_ids[row] for row in batch_rows]))
        return vectors

    def _run_inference(self, ids: np.ndarray) -> np.ndarray:
        """Return one pooled embedding for each row of the token `ids`, which are [texts, tokens]."""
        ids = ids.astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        hidden_states = self._session.run(
            None, {model_input.name: inputs[model_input.name] for model_input in self._session.get_inputs()}
        )[0]
        if hidden_states.ndim == 2:
            return hidden_states
        return hidden_states[:, 0] if self._uses_cls_pooling else hidden_states.mean(axis=1)


def _format_install_hint() -> str:
    command = "pip install '.[encoder]'"
    if sys.version_info[:2] <= _MAX_ONNXRUNTIME_PYTHON:
        return f"In a clone of Shoal, run: {command}"
    current, supported = (
        ".".join(map(str, version[:2])) for version in (sys.version_info, _MAX_ONNXRUNTIME_PYTHON)
    )
    return (
        f"onnxruntime has no build for Python {current}. "
        f"In a clone of Shoal, run with Python {supported}: {command}"
    )


def _resolve_model_directory(model: str) -> Path:
    """Return `model` if it is a local directory, or else the directory of its Hugging Face download."""
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    files = ["tokenizer.json", _POOLING_FILE, *_MODEL_FILES, *(f"{name}_data" for name in _MODEL_FILES)]
    try:
        # With several workers and a very large HF_HUB_ETAG_TIMEOUT, httpcore2 raises OverflowError.
        return Path(snapshot_download(model, allow_patterns=files, max_workers=1))
    except Exception as error:  # raised by the hub, its HTTP client or the file system
        raise ShoalError(
            f"The encoder {model} is not a local directory, and its download from Hugging Face failed: "
            f"{_get_first_line(error)}"
        ) from error


def _get_first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@functools.lru_cache(maxsize=2)
def load_encoder(model: str, max_tokens: int = EmbeddingParameters.max_encoder_tokens) -> Encoder:
    """Return the cached `Encoder` for `model`, a directory or a repository id, that reads `max_tokens`."""
    return Encoder(model, max_tokens)
