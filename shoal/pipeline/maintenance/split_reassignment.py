"""After a split, reassigns each retained member of the parent to the parent or one of the new clusters.

Each write adjusts the cluster sizes by exactly the documents that it moves.
"""

from collections import Counter, defaultdict

import numpy as np

from shoal.clusters.assignment.assign import round_scores
from shoal.pipeline.state.retained_documents import list_manual_assignments
from shoal.pipeline.state.step_result import StepResult
from shoal.pipeline.state.transaction import Transaction
from shoal.pipeline.state.writer import Writer
from shoal.store import tables
from shoal.store.accessors import Tagged
from shoal.store.pages import Page, filter_pages_by_hash, hash_cluster_ids
from shoal.store.records import ClusterSplit, SplitReassignment

# The maximum page summaries and pages per step. They bound how long one step delays the stream.
SUMMARY_BATCH_SIZE = 256
PAGE_BATCH_SIZE = 64


def reassign_split_members(writer: Writer) -> StepResult:
    """Run the split reassignment on the next batch of pages through `writer`.

    Returns IDLE if no split is pending, otherwise MORE_WORK or CONFLICT.
    """
    store, replica = writer.store, writer.replica
    transaction = writer.begin_transaction()
    if not (task := _pop_next_task(transaction)):
        return StepResult.IDLE
    key, reassignment = task
    transaction.sync_model()
    splits = [split for split in reassignment.splits if split.parent in replica.model.clusters]
    parent_by_stored_id = replica.map_stored_ids(split.parent for split in splits)
    summaries = tables.PAGE_SUMMARIES
    page_numbers = summaries.list_keys(store, SUMMARY_BATCH_SIZE, reassignment.start) if splits else []
    candidate_pages = filter_pages_by_hash(
        summaries.read_many(store, page_numbers), hash_cluster_ids(parent_by_stored_id)
    )
    if pages := transaction.pages.load_pages(candidate_pages[:PAGE_BATCH_SIZE]):
        _reassign_pages(transaction, pages, splits, parent_by_stored_id)
    next_cursor = None
    if len(candidate_pages) > PAGE_BATCH_SIZE:
        next_cursor = summaries.get_cursor(candidate_pages[PAGE_BATCH_SIZE])
    elif len(page_numbers) == SUMMARY_BATCH_SIZE:
        next_cursor = summaries.get_cursor_after(page_numbers[-1])
    if next_cursor:
        tables.SPLIT_REASSIGNMENTS[key].put(transaction.write, Tagged(SplitReassignment(splits, next_cursor)))
    return StepResult.MORE_WORK if writer.commit(transaction) else StepResult.CONFLICT


def _pop_next_task(transaction: Transaction) -> tuple[int, SplitReassignment] | None:
    """Return the key and value of the pass in progress, or else of all pending splits as a new pass.

    `transaction` deletes the records that were read, conditional on their etags, so that two processes cannot
    commit the same step. Returns None if there are no records.
    """
    store, table = transaction.store, tables.SPLIT_REASSIGNMENTS
    stored = table.read_many(store, table.list_keys(store, limit=1000))
    tasks = {key: tagged.value for key, tagged in stored.items()}
    if not tasks:
        return None
    tasks = {key: task for key, task in tasks.items() if task.start} or tasks
    for key in tasks:
        table[key].require_etag(transaction.write, stored[key].etag)
        table[key].delete(transaction.write)
    first_key = next(iter(tasks))
    return first_key, SplitReassignment(
        [split for task in tasks.values() for split in task.splits], tasks[first_key].start
    )


def _reassign_pages(
    transaction: Transaction,
    pages: list[Page],
    splits: list[ClusterSplit],
    parent_by_stored_id: dict[str, str],
) -> None:
    """Apply `splits` to `pages` in order, so that a document can move again if its new cluster split.

    A split does not move a document that a user moved, or one that was stored after the split. A sample
    goes to the cluster that it represents, and any other member to the one with the highest score.
    """
    replica = transaction.replica
    # This also syncs the model, which must happen after `pages` were read.
    manual_assignments = list_manual_assignments(replica)
    model = replica.model
    members = [
        (page, row, parent_by_stored_id[cluster])
        for page in pages
        for row, cluster in enumerate(page.rows.clusters)
        if cluster in parent_by_stored_id and page.rows.ids[row] not in manual_assignments
    ]
    vectors = model.space.vectorise_texts([page.rows.texts[row] for page, row, _ in members])
    positions = [page.rows.positions[row] for page, row, _ in members]
    members_by_cluster: defaultdict[str | None, list[int]] = defaultdict(list)
    for index, (_, _, parent) in enumerate(members):
        members_by_cluster[parent].append(index)
    split_ids = [id for split in splits for id in (split.parent, *split.parts)]
    resolved_ids = dict(zip(split_ids, replica.resolve_ids([*split_ids]), strict=True))
    live_ids = sorted(set(filter(None, resolved_ids.values())), key=model.slots.__getitem__)
    columns = {id: column for column, id in enumerate(live_ids)}
    scores = model.sums.compute_cosines(vectors, model.get_slots(live_ids))
    sample_rows = [model.samples.rows.get(page.rows.ids[row], -1) for page, row, _ in members]
    sample_slots = np.append(model.samples.slots, -1)[sample_rows]
    moves = {}
    for split in splits:
        candidates = list(
            dict.fromkeys(filter(None, (resolved_ids[id] for id in (split.parent, *split.parts))))
        )
        pre_split_members = [
            index for index in members_by_cluster[split.parent] if positions[index] < split.version
        ]
        if not pre_split_members or len(candidates) < 2 or split.parent not in model.clusters:
            continue
        members_by_cluster[split.parent] = [
            index for index in members_by_cluster[split.parent] if positions[index] >= split.version
        ]
        candidate_scores = scores[np.ix_(pre_split_members, [columns[id] for id in candidates])]
        is_sample = sample_slots[pre_split_members, None] == model.get_slots(candidates)
        best_indices = np.where(is_sample, np.inf, candidate_scores).argmax(1)
        best_scores = round_scores(candidate_scores[np.arange(len(best_indices)), best_indices])
        for index, best_index, score in zip(
            pre_split_members, best_indices.tolist(), best_scores.tolist(), strict=True
        ):
            members_by_cluster[candidates[best_index]].append(index)
            if best_index:
                moves[index] = (candidates[best_index], score)
    size_deltas = Counter[str]()
    for index, (cluster, score) in moves.items():
        page, row, parent = members[index]
        transaction.move_row(page, row, cluster, score)
        size_deltas[parent] -= 1
        size_deltas[cluster] += 1
    transaction.adjust_sizes(size_deltas)
