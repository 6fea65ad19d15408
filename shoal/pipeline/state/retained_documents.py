"""Read-only queries of the retained documents, with their clusters resolved to live ids."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import batched

from shoal.pipeline.state.replica import Replica
from shoal.store import tables
from shoal.store.base import Store
from shoal.store.page_buffer import PageBuffer
from shoal.store.pages import StoredDocument, filter_pages_by_hash, hash_cluster_ids, read_pages
from shoal.store.records import Correction

# Pages or page summaries per store request. Larger batches save round trips but block other clients longer.
PAGE_BATCH_SIZE = 16
MEMBER_PAGE_BATCH_SIZE = 64
SUMMARY_BATCH_SIZE = 512


def find_documents(
    replica: Replica, ids: Sequence[str], page_buffer: PageBuffer | None = None
) -> dict[str, StoredDocument]:
    """Sync `replica`, and return the retained documents among `ids`, by id, with their current clusters.

    Their pages are loaded into `page_buffer`, if one is passed.
    """
    documents_by_id = (page_buffer or PageBuffer(replica.store)).find_documents(ids)
    replica.resolve_documents(list(documents_by_id.values()))
    return documents_by_id


def scan_documents(
    replica: Replica, cursor: dict[int, int] | None = None, with_texts: bool = True
) -> Iterator[list[StoredDocument]]:
    """Yield all retained documents of `replica` in batches, oldest first.

    A document that is updated during the scan may be yielded again at the end. Texts are read only if
    `with_texts` is true. `cursor` maps page numbers to the versions scanned, and is updated in place: pass an
    empty dict, and later the same dict to get only the documents whose text was stored since.
    """
    scanned_versions = {} if cursor is None else cursor
    listed_pages: set[int] = set()
    for numbers in tables.PAGE_SUMMARIES.iter_key_batches(replica.store, SUMMARY_BATCH_SIZE):
        listed_pages.update(numbers)
        if not scanned_versions.keys().isdisjoint(numbers):
            summaries = tables.PAGE_SUMMARIES.read_many(replica.store, numbers)
            numbers = [
                number
                for number, summary in summaries.items()
                if scanned_versions.get(number) != summary.version
            ]
        for page_numbers in batched(numbers, PAGE_BATCH_SIZE, strict=False):
            pages = read_pages(replica.store, page_numbers, with_texts)
            documents = [
                document
                for page in pages
                for document in page.rows.to_documents()
                if document.position > scanned_versions.get(page.number, 0)
            ]
            if documents:
                yield replica.resolve_documents(documents)
            scanned_versions.update((page.number, page.summary.version) for page in pages if page.summary)
    for evicted_page in scanned_versions.keys() - listed_pages:
        del scanned_versions[evicted_page]


def find_latest_members(
    replica: Replica, clusters: Sequence[str], limit: int
) -> dict[str, list[StoredDocument]]:
    """Sync `replica`, and return up to `limit` members of each of the live `clusters`, newest first."""
    store, members = replica.store, {cluster: list[StoredDocument]() for cluster in clusters}
    with replica.lock:
        replica.sync_model()
        cluster_by_stored_id = replica.map_stored_ids(clusters)
    newest_first = reversed(tables.PAGE_SUMMARIES.list_all_keys(store))
    for numbers in batched(newest_first, SUMMARY_BATCH_SIZE, strict=False):
        if not cluster_by_stored_id:
            break
        summaries = tables.PAGE_SUMMARIES.read_many(store, numbers)
        while cluster_by_stored_id and summaries:
            candidate_pages = filter_pages_by_hash(summaries, hash_cluster_ids(cluster_by_stored_id))
            for page in read_pages(store, candidate_pages[:PAGE_BATCH_SIZE]):
                for row, stored_id in enumerate(page.rows.clusters):
                    if stored_id in cluster_by_stored_id:
                        members[cluster_by_stored_id[stored_id]].append(page.rows.get_document(row))
            summaries = {number: summaries[number] for number in candidate_pages[PAGE_BATCH_SIZE:]}
            cluster_by_stored_id = {
                stored_id: cluster
                for stored_id, cluster in cluster_by_stored_id.items()
                if len(members[cluster]) < limit
            }
    for cluster, documents in members.items():
        documents.sort(key=lambda document: -document.position)
        del documents[limit:]
        for document in documents:
            document.cluster = cluster
    return members


def read_member_texts(
    replica: Replica, clusters: Sequence[str], max_pages: int | None = None
) -> Iterator[tuple[str, list[str]]]:
    """Yield (cluster id, texts) batches of the retained members of the live `clusters`.

    If the members are in more than `max_pages` pages, that many evenly spaced pages are read. `replica` is
    not synced, so a caller may use this while it plans a change on the model.
    """
    cluster_by_stored_id = replica.map_stored_ids(clusters)
    numbers = _find_member_pages(replica.store, cluster_by_stored_id)
    if max_pages and len(numbers) > max_pages:
        numbers = [numbers[index * len(numbers) // max_pages] for index in range(max_pages)]
    for page_numbers in batched(numbers, MEMBER_PAGE_BATCH_SIZE, strict=False):
        texts = defaultdict[str, list[str]](list)
        for page in read_pages(replica.store, page_numbers):
            for stored_id, text in zip(page.rows.clusters, page.rows.texts, strict=True):
                if stored_id in cluster_by_stored_id:
                    texts[cluster_by_stored_id[stored_id]].append(text)
        yield from texts.items()


def count_retired_members(store: Store, clusters: Collection[str]) -> Counter[str]:
    """Count the documents in `store` whose successor chain ends in each of the retired `clusters`."""
    successors = {id: retirement.successor for id, retirement in tables.SUCCESSORS.iter_items(store)}
    cluster_by_stored_id = {}
    for stored_id in successors:
        chain_end = stored_id
        while successor := successors.get(chain_end):
            chain_end = successor
        if chain_end in clusters:
            cluster_by_stored_id[stored_id] = chain_end
    pages = read_pages(store, _find_member_pages(store, cluster_by_stored_id), with_texts=False)
    return Counter(
        cluster_by_stored_id[stored_id]
        for page in pages
        for stored_id in page.rows.clusters
        if stored_id in cluster_by_stored_id
    )


def _find_member_pages(store: Store, clusters: Iterable[str]) -> list[int]:
    """Return the numbers of the pages that may hold a document stored under an id in `clusters`."""
    cluster_hashes = hash_cluster_ids(clusters)
    return [
        number
        for numbers in tables.PAGE_SUMMARIES.iter_key_batches(store, SUMMARY_BATCH_SIZE)
        for number in filter_pages_by_hash(tables.PAGE_SUMMARIES.read_many(store, numbers), cluster_hashes)
    ]


def get_oldest_position(replica: Replica) -> int | None:
    """Return a lower bound of the document positions in `replica`, or None if none is retained."""
    return next(iter(tables.PAGE_SUMMARIES.list_keys(replica.store, limit=1)), None)


def get_oldest_arrival(replica: Replica) -> datetime | None:
    """Return when the oldest retained document of `replica` was stored, or None if none is retained."""
    while (number := get_oldest_position(replica)) is not None:
        # empty if the page was just evicted
        for page in read_pages(replica.store, [number], with_texts=False):
            return datetime.fromtimestamp(min(page.rows.positions) // 10**6, UTC)
    return None


def list_corrections(replica: Replica) -> list[Correction]:
    """Return the user corrections in the store of `replica`, oldest first."""
    return [correction for _, correction in tables.CORRECTIONS.iter_items(replica.store)]


def list_moved_ids(replica: Replica) -> set[str]:
    """Return the ids of the documents in the store of `replica` that a user has moved. It does not sync."""
    return {id for correction in list_corrections(replica) for id in correction.manual_assignments}


def list_manual_assignments(replica: Replica) -> dict[str, str]:
    """Sync `replica`, and return the live cluster of each retained document that a user has moved.

    The result is keyed by document id. A move is ignored if the document's text was stored after it.
    """
    moves = {
        id: (cluster, correction.version)
        for correction in list_corrections(replica)
        for id, cluster in correction.manual_assignments.items()
    }
    ids = [
        id
        for id, document in find_documents(replica, list(moves)).items()
        if document.position < moves[id][1]
    ]
    clusters = replica.resolve_ids([moves[id][0] for id in ids])
    return {id: cluster for id, cluster in zip(ids, clusters, strict=True) if cluster}


def list_deletions(replica: Replica) -> dict[str, int]:
    """Return the version of each recent deletion in the store of `replica`, by document id.

    A document with that id may have been stored again since.
    """
    return dict(tables.DELETIONS.iter_items(replica.store))
