"""Finds orphaned keys, and deletes keys in bulk. Outside the store, these keys are opaque strings."""

from collections.abc import Iterable
from itertools import batched

from shoal.store.base import Store, WriteBatch
from shoal.store.head import Head
from shoal.store.schema import SNAPSHOTS, STAGED
from shoal.store.tables import STAGED_GENERATION

DELETE_BATCH_SIZE = 2000


def list_uploaded_keys(store: Store) -> list[str]:
    """Return the keys of all snapshots and staged documents in `store`."""
    return store.list_all_keys(SNAPSHOTS) + store.list_all_keys(STAGED)


def select_orphaned_keys(store: Store, keys: list[str], head: Head | None) -> list[str]:
    """Return the uploaded `keys` of `store` that belong to no generation of `head`.

    Read `head` after listing `keys`, so that it includes any generation that was published in between.
    """
    generations = head.generations if head else ()
    referenced_keys = {key for generation in generations for key in generation.snapshot.keys}
    staged_name = STAGED_GENERATION.read(store)
    return [
        key
        for key in keys
        if key not in referenced_keys and not (staged_name and key.startswith(f"{STAGED}{staged_name}/"))
    ]


def delete_keys_in_batches(store: Store, keys: Iterable[str], fence: WriteBatch) -> bool:
    """Delete `keys` from `store` in batches, each under the preconditions of `fence`.

    Return True if all were deleted, or False at the first conflict.
    """
    return all(
        store.write(WriteBatch(fence.preconditions, put=dict.fromkeys(batch), allow_when_full=True))
        for batch in batched(keys, DELETE_BATCH_SIZE, strict=False)
    )
