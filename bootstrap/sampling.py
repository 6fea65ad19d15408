"""A bounded, seeded sample of a corpus, drawn in one pass."""

import zlib
from collections.abc import Iterable
from itertools import batched

import numpy as np

from shoal.bootstrap.grouping import BATCH_SIZE
from shoal.bootstrap.parameters import DEFAULT_BOOTSTRAP_PARAMETERS, BootstrapParameters
from shoal.documents.records import Document
from shoal.progress import Progress


def draw_sample(
    documents: Iterable[Document],
    max_documents: int,
    seed: int,
    progress: Progress,
    parameters: BootstrapParameters = DEFAULT_BOOTSTRAP_PARAMETERS,
) -> tuple[list[Document], int]:
    """Return a sample in arrival order, and the number of documents read, excluding tombstones.

    Args:
        documents: The corpus, which is read once.
        max_documents: The maximum size of the sample.
        seed: The seed of the id hash.
        progress: Receives the reading stage.
        parameters: Holds the limit on the sample's characters.
    """
    progress.start_stage("Reading")
    sampler = HashSampler(max_documents, seed, parameters.max_sample_characters)
    for batch in batched(documents, BATCH_SIZE, strict=False):
        sampler.add_batch(batch)
        progress.advance(len(batch))
    return sampler.get_documents(), sampler.read_count


class HashSampler:
    """Keeps the documents with the lowest id hashes under `seed`, up to `max_documents` and `max_characters`.

    Selection depends only on the id, so an update replaces the earlier text and a tombstone removes it.
    """

    def __init__(self, max_documents: int, seed: int, max_characters: int) -> None:
        self._max_characters = max_characters
        self.read_count = 0
        self._max_documents = max_documents
        self._seed = seed
        self._documents: dict[str, Document] = {}
        self._character_count = 0
        self._max_hash = 2**32

    def add_batch(self, batch: Iterable[Document]) -> None:
        """Apply the documents and tombstones of `batch` to the sample."""
        for document in batch:
            self.read_count += document.text is not None
            if self._hash_id(document.id) > self._max_hash:
                continue
            if document.text is None:
                self._documents.pop(document.id, None)
            else:
                self._documents[document.id] = document
                self._character_count += len(document.text)
        if (
            len(self._documents) > 1.5 * self._max_documents
            or self._character_count > 1.5 * self._max_characters
        ):
            self._trim_to_limits()

    def get_documents(self) -> list[Document]:
        """Return the sampled documents, in arrival order."""
        self._trim_to_limits()
        return list(self._documents.values())

    def _hash_id(self, id: str) -> int:
        # The odd multiplier mixes the bits of CRC-32, which is not uniform over sequential ids.
        return zlib.crc32(id.encode(), self._seed) * 0x9E3779B1 % 2**32

    def _trim_to_limits(self) -> None:
        documents = list(self._documents.values())
        lengths = np.array([len(document.text or "") for document in documents], np.int64)
        if len(documents) > self._max_documents or lengths.sum() > self._max_characters:
            hashes = np.array([self._hash_id(document.id) for document in documents])
            order = hashes.argsort(kind="stable")[: self._max_documents]
            kept_rows = np.sort(order[lengths[order].cumsum() <= self._max_characters])
            self._max_hash = int(hashes[kept_rows].max())
            lengths = lengths[kept_rows]
            self._documents = {documents[row].id: documents[row] for row in kept_rows.tolist()}
        self._character_count = int(lengths.sum())
