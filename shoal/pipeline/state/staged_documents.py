"""Applies the documents that a bootstrap staged.

A generation is published by one small write, which also sets STAGED_GENERATION. From then on any process may
apply the staged documents, one chunk per write, so the bootstrap can be killed at any point.

The published cluster sizes assume that every staged document is applied, but a document that another writer
changes first is skipped. So PENDING_SIZES starts as the previous sizes minus the published ones, each chunk
adds the size changes that it actually made, and the last write adds the remainder to the clusters.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.retained_documents import find_documents, scan_documents
from shoal.pipeline.state.step_result import StepResult
from shoal.pipeline.state.transaction import Transaction
from shoal.pipeline.state.writer import Writer
from shoal.progress import Progress
from shoal.store import tables
from shoal.store.base import Store
from shoal.store.pages import DocumentColumns, StoredDocument
from shoal.store.records import StagedChunk


@dataclass
class StagedEffects:
    """The documents of a staged chunk that change the store when the chunk is applied."""

    moved: list[StoredDocument] = field(default_factory=list)  # same text, different cluster
    added: list[StoredDocument] = field(default_factory=list)  # new, or replacing a stored text


def find_deletions(store: Store, ids: Iterable[str]) -> dict[str, int]:
    """Return the version of the latest deletion in `store` for each of `ids` that has one."""
    return tables.DELETIONS.read_many(store, ids) if tables.DELETIONS.exists(store) else {}


def compute_staged_effects(
    chunk: StagedChunk, stored: dict[str, StoredDocument], replica: Replica
) -> StagedEffects:
    """Return the effects of `chunk` on `stored`, the retained documents among its ids.

    The chunk's clusters are resolved in place through `replica`. A document that was updated, moved or
    deleted after the bootstrap read it is skipped, so that the bootstrap never overwrites a newer write.
    """
    rows, effects = chunk.rows, StagedEffects()
    rows.clusters = replica.resolve_ids(rows.clusters)
    deletion_versions = find_deletions(replica.store, rows.ids) if chunk.has_texts else {}
    for staged in rows.to_documents():
        retained = stored.get(staged.id)
        # A later move takes precedence only if the document still has a cluster. A fresh generation retires
        # all previous clusters, and then only a later text takes precedence.
        changed_version = (
            (retained.version if retained.cluster else retained.position)
            if retained
            else deletion_versions.get(staged.id, 0)
        )
        if changed_version > staged.version:
            continue
        if chunk.has_texts and not (retained and retained.text == staged.text):
            effects.added.append(staged)
        elif retained and retained.cluster != staged.cluster:
            effects.moved.append(staged)
    return effects


def scan_documents_with_staged(replica: Replica, with_texts: bool = True) -> Iterator[list[StoredDocument]]:
    """Yield the documents of `replica` in batches, as if all published staged chunks were applied.

    Texts may be omitted unless `with_texts` is true.
    """
    yielded_ids: set[str] = set()
    generation_name = tables.STAGED_GENERATION.read(replica.store)
    chunks = tables.get_staged_chunks(generation_name or "")
    for number in chunks.list_all_keys(replica.store) if generation_name else ():
        if chunk := chunks[number].read(replica.store):
            stored = find_documents(replica, chunk.rows.ids)
            effects = compute_staged_effects(chunk, stored, replica)
            for document in effects.moved:
                document.text = stored[document.id].text
            yielded_ids.update(document.id for document in effects.moved + effects.added)
            yield effects.moved + effects.added
    for documents in scan_documents(replica, with_texts=with_texts):
        yield (
            [document for document in documents if document.id not in yielded_ids]
            if yielded_ids
            else documents
        )


def apply_staged_chunk(writer: Writer, progress: Progress | None = None) -> StepResult:
    """Try to apply one staged chunk through `writer`, and add its document count to `progress`.

    Returns IDLE if no published generation has staged work left, otherwise MORE_WORK or CONFLICT.
    """
    store = writer.store
    if not (generation_name := tables.STAGED_GENERATION.read(store)):
        return StepResult.IDLE
    transaction, document_count = writer.begin_transaction(), 0
    write = transaction.write
    tables.STAGED_GENERATION.require(write, generation_name)
    chunks = tables.get_staged_chunks(generation_name)
    chunk_numbers = chunks.list_keys(store, limit=1)
    # Read PENDING_SIZES after listing the chunks. A write that changes it also deletes the first chunk, so if
    # this value is stale, `require_present` below causes a conflict and no update is lost.
    stored_sizes = tables.PENDING_SIZES.read(store)
    pending_sizes = Counter(stored_sizes)
    if chunk_numbers:
        first_chunk = chunks[chunk_numbers[0]]
        if (chunk := first_chunk.read(store)) is None:
            return StepResult.CONFLICT
        pending_sizes.update(_apply_chunk(transaction, chunk))
        # A generation published in format 1 has no PENDING_SIZES. Its migration recounts the sizes.
        if stored_sizes is not None:
            tables.PENDING_SIZES.put(write, drop_zero_deltas(pending_sizes))
        first_chunk.require_present(write)
        first_chunk.delete(write)
        document_count = len(chunk.rows)
    else:
        transaction.sync_model()
        transaction.adjust_sizes(pending_sizes)
        tables.STAGED_GENERATION.delete(write)
        tables.PENDING_SIZES.delete(write)
        if writer.replica.live_head.initial_load_pending:
            transaction.set_head(initial_load_pending=False)
    write.allow_when_full = True  # the deleted chunk frees about as many bytes as its documents need
    if not writer.commit(transaction):
        return StepResult.CONFLICT
    if progress:
        progress.advance(document_count)
    return StepResult.MORE_WORK


def apply_staged_documents(writer: Writer, progress: Progress | None = None) -> None:
    """Apply all published staged chunks through `writer`, retrying conflicts, and advance `progress`."""
    with writer.replica.lock:
        while apply_staged_chunk(writer, progress).needs_another_step:
            pass


def drop_zero_deltas(deltas: Counter[str]) -> dict[str, int]:
    """Return the value of PENDING_SIZES for `deltas` by cluster id, without the zeros."""
    return {cluster: delta for cluster, delta in deltas.items() if delta}


def _apply_chunk(transaction: Transaction, chunk: StagedChunk) -> Counter[str]:
    """Store the chunk's documents, and return the net change in documents by cluster id."""
    stored = transaction.find_documents(chunk.rows.ids)
    effects = compute_staged_effects(chunk, stored, transaction.replica)
    for staged in effects.moved:
        transaction.move_document(staged.id, staged.cluster, staged.score)
    outbox_enabled = transaction.replica.live_head.outbox_enabled
    for staged, version in zip(effects.added, transaction.allocate_versions(len(effects.added)), strict=True):
        staged.position = staged.version = version
        if staged.id in stored:
            transaction.remove_document(staged.id)
        if outbox_enabled:
            transaction.enqueue_reassignment(
                staged.id, staged.cluster, staged.score, staged.timestamp, version
            )
    if effects.added:
        transaction.add_documents(DocumentColumns.from_documents(effects.added))
    changed = effects.moved + effects.added
    deltas = Counter(filter(None, (staged.cluster for staged in changed)))
    deltas.subtract(filter(None, (stored[staged.id].cluster for staged in changed if staged.id in stored)))
    return deltas
