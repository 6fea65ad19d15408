import sys
from contextlib import contextmanager

import httpx2
import msgspec
import numpy as np
import pytest
from huggingface_hub import constants as hub_constants
from huggingface_hub.errors import OfflineModeIsEnabled

from shoal.errors import ShoalError
from shoal.settings.text import TextSettings
from shoal.vectors.encoder import Encoder, load_encoder
from shoal.vectors.matrix import Vectors
from shoal.vectors.parameters import EmbeddingParameters
from shoal.vectors.prose import build_encoder_inputs
from shoal.vectors.space import FeatureSpace
from tests.vectors.fixtures import TEXTS, assert_vectors_equal, compute_cosines

MODEL = "Xenova/all-MiniLM-L6-v2"


@contextmanager
def skip_if_unavailable():
    """Skip the test on a ShoalError caused by a missing package or an unreachable hub, and on no other."""
    try:
        yield
    except ShoalError as error:
        cause = error
        while cause := cause.__cause__:
            if isinstance(
                cause,
                ModuleNotFoundError | httpx2.ConnectError | httpx2.ConnectTimeout | OfflineModeIsEnabled,
            ):
                pytest.skip(str(error))
        raise


@pytest.fixture(scope="module")
def space():
    with skip_if_unavailable():
        load_encoder(MODEL, EmbeddingParameters().max_encoder_tokens)
    return FeatureSpace.fit(TEXTS[:20], TextSettings(encoder=MODEL))


def test_encoder_downloads_into_an_empty_cache_with_a_very_large_timeout(monkeypatch, tmp_path):
    monkeypatch.setattr(hub_constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub_constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    with skip_if_unavailable():
        encoder = Encoder(MODEL)
    assert encoder.encode(["The bus was late."]).shape == (1, 384)
    assert len(list(tmp_path.glob("*/snapshots/*/onnx/model.onnx"))) == 1


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        (ModuleNotFoundError("onnxruntime"), pytest.skip.Exception),
        (httpx2.ConnectError("Connection refused"), pytest.skip.Exception),
        (ImportError("undefined symbol"), ShoalError),
        (OverflowError("timeout is too large"), ShoalError),
        (None, ShoalError),
    ],
)
def test_skip_if_unavailable_skips_only_for_a_missing_package_or_an_unreachable_hub(cause, expected):
    with pytest.raises((ShoalError, pytest.skip.Exception)) as raised, skip_if_unavailable():
        raise ShoalError("The encoder did not load.") from cause
    assert raised.type is expected


def test_encoder_space_scores_paraphrases_higher_and_stop_words_zero(space):
    texts = ["I cannot sign in", "My password is rejected", "Rain is forecast \ud800", "the", "word " * 3000]
    vectors = space.vectorise_texts(texts)
    cosines = compute_cosines(vectors)
    assert vectors.dense.shape == (5, 384)
    assert cosines[0, 1] > cosines[0, 2] + 0.15
    np.testing.assert_allclose(cosines.diagonal(), [1, 1, 1, 0, 1], atol=1e-5)
    assert len(space.vectorise_texts([])) == 0


def test_from_bytes_reloads_encoder_and_vectors_are_batch_independent(space):
    load_encoder.cache_clear()
    restored = FeatureSpace.from_bytes(space.to_bytes())
    assert_vectors_equal(
        Vectors.from_batches([restored.vectorise_texts([text]) for text in TEXTS[:8]]),
        space.vectorise_texts(TEXTS[:8]),
        1e-5,
    )


def test_fit_then_vectorise_encodes_each_text_once(space, monkeypatch):
    batch_sizes, run_inference = [], Encoder._run_inference
    load_encoder(MODEL, EmbeddingParameters().max_encoder_tokens)
    monkeypatch.setattr(
        Encoder, "_run_inference", lambda self, ids: batch_sizes.append(len(ids)) or run_inference(self, ids)
    )
    FeatureSpace.fit(TEXTS[30:40], space.settings).vectorise_texts(TEXTS[30:40])
    assert sum(batch_sizes) == 10


def test_from_bytes_rejects_encoder_with_different_fingerprint(space):
    stored = msgspec.msgpack.decode(space.to_bytes()) | {"fingerprint": np.ones(384, np.float32).tobytes()}
    with pytest.raises(ShoalError, match="not the model that this generation was built with"):
        FeatureSpace.from_bytes(msgspec.msgpack.encode(stored))


@pytest.mark.parametrize(
    ("version", "expected_hint"),
    [
        ((3, 14, 8), "In a clone of Shoal, run"),
        ((3, 15, 1), "onnxruntime has no build for Python 3.15. In a clone of Shoal, run with Python 3.14"),
    ],
)
def test_encoder_without_onnxruntime_raises_with_install_command(monkeypatch, version, expected_hint):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ShoalError) as raised, monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", version)
        Encoder(MODEL)
    assert str(raised.value).endswith(
        f"needs onnxruntime, which is not installed. {expected_hint}: pip install '.[encoder]'"
    )


def test_encoder_rejects_directory_with_missing_or_invalid_model(tmp_path):
    with pytest.raises(ShoalError, match=r"lacks tokenizer\.json or an ONNX file"), skip_if_unavailable():
        Encoder(str(tmp_path))
    (tmp_path / "model.onnx").touch()
    (tmp_path / "tokenizer.json").touch()
    with pytest.raises(ShoalError, match="failed to load or run"):
        Encoder(str(tmp_path))


def test_build_encoder_inputs_preserves_clean_text_and_drops_signatures():
    texts = ["Why isn't it working?", "The printer jammed.\nRegards\nAda", "東京都に住む。\n-- \nAda"]
    words = FeatureSpace.fit([], TextSettings()).extract_words(texts)
    assert build_encoder_inputs(words) == [texts[0], "the printer jammed", "東京都に住む"]
