"""The contract that every store backend must meet."""

import dataclasses
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from shoal.errors import ShoalError
from shoal.settings.store import StoreSettings
from shoal.store.base import LOG, WriteBatch, format_log_key, parse_log_position
from shoal.store.factory import open_store
from shoal.store.leases import Lease
from shoal.store.schema import FORMAT, FORMAT_KEY
from shoal.store.snapshots import PART_BYTES, read_snapshot, write_snapshot
from tests.store.fixtures import read_contents


def test_get_values_returns_written_values_and_none_for_missing_keys(store):
    values = {"a/plain": b"x", "a/empty": b"", "a/naïve \"'%*[]{}\n🐟": bytes(range(256))}
    assert store.write(WriteBatch(put=values))
    assert store.get_values([*values, "a/missing", "a/plain"]) == [*values.values(), None, b"x"]
    assert store.get_values([]) == []


def test_list_keys_returns_sorted_keys_within_prefix(store):
    keys = ["a/1", "a/10", "a/2", "a/é", "a/🐟", "a/\U0010ffff"]
    store.write(WriteBatch(put=dict.fromkeys([*keys, "a", "a0", "b/1"], b"")))
    assert store.list_keys("a/") == keys
    assert store.list_keys("a/", start="a/10", limit=2) == ["a/10", "a/2"]
    assert store.list_keys("a/", start="b/") == []
    assert [key for batch in store.iter_key_batches("a/", 2) for key in batch] == keys


@pytest.mark.parametrize(
    "conflict",
    [
        {"preconditions": {"held": None}},
        {"preconditions": {"missing": b""}},
        {"preconditions": {"held": b"other"}},
        {"preconditions": {"held": b"value and more"}},
        {"index_inserts": {2: [8, 7]}},
    ],
)
def test_write_with_conflict_returns_false_and_changes_nothing(store, conflict):
    store.write(WriteBatch(put={"held": b"value"}, index_inserts={1: [7, 9]}))
    original_contents = read_contents(store)
    assert not store.write(
        WriteBatch(put={"held": None, "new": b"1"}, index_deletes=[9], log_entry=b"e", **conflict)
    )
    assert read_contents(store) == original_contents
    assert store.locate_pages([7, 8, 9]) == {7: 1, 9: 1}


def test_index_preserves_63_bit_fingerprints_in_large_write(store):
    fingerprints = [2**63 - 1 - step for step in range(20_000)]
    assert store.write(WriteBatch(index_inserts={2**53 + 1: fingerprints}))
    assert store.write(WriteBatch(index_deletes=fingerprints[1:]))
    assert store.locate_pages(fingerprints) == {2**63 - 1: 2**53 + 1}


@pytest.mark.parametrize("seed", range(2))
def test_random_writes_through_two_connections_match_dict_model(store, store_settings, seed):
    rng = random.Random(seed)
    values, index = {}, {}
    keys = [f"k/{number}" for number in range(8)]
    with open_store(store_settings) as other_store:
        for page in range(1, 200):
            write = WriteBatch(
                preconditions={
                    rng.choice(keys): rng.choice([None, b"", b"a"]) for _ in range(rng.randrange(2))
                },
                put={rng.choice(keys): rng.choice([None, b"a1", b"b2"]) for _ in range(2)},
                index_inserts={page: rng.sample(range(400), rng.randrange(4))},
                index_deletes=rng.sample(range(400), rng.choice([0, 1, 1, 30])),
            )
            expected_applied = index.keys().isdisjoint(
                set(write.index_inserts[page]) - set(write.index_deletes)
            ) and all(
                key not in values if prefix is None else key in values and values[key].startswith(prefix)
                for key, prefix in write.preconditions.items()
            )
            assert rng.choice([store, other_store]).write(write) == expected_applied
            if expected_applied:
                values = {key: value for key, value in (values | write.put).items() if value is not None}
                index = {key: value for key, value in index.items() if key not in write.index_deletes}
                index |= dict.fromkeys(write.index_inserts[page], page)
            reader = rng.choice([store, other_store])
            assert (dict(reader.iter_items("k/")), reader.locate_pages(range(400))) == (values, index)


def test_log_position_continues_from_last_entry_after_deletion(store):
    writes = [WriteBatch(log_entry=b"%d" % number) for number in range(3)]
    for write in writes[:2]:
        store.write(write)
    store.write(WriteBatch(put={format_log_key(1, writes[0].token): None}))
    store.write(writes[2])
    assert dict(store.iter_items(LOG)) == {
        format_log_key(2, writes[1].token): b"1",
        format_log_key(3, writes[2].token): b"2",
    }


def test_conditional_writes_from_concurrent_threads_lose_no_update(store):
    def increment_counter(_):
        while True:
            current_value = store.get_value("count")
            write = WriteBatch(
                {"count": current_value},
                put={"count": b"%04d" % (int(current_value or 0) + 1)},
                log_entry=b"",
            )
            if store.write(write):
                return

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(increment_counter, range(100)))
    assert store.get_value("count") == b"0100"
    assert list(map(parse_log_position, store.list_keys(LOG))) == list(range(1, 101))


def test_namespaces_are_isolated(store, store_settings):
    store.write(WriteBatch(put={"key": b"mine"}, index_inserts={1: [1]}, log_entry=b"e"))
    other_settings = dataclasses.replace(store_settings, namespace=f"{store_settings.namespace}.b")
    for read_only in (True, False):
        with open_store(other_settings, read_only) as other_store:
            assert (
                other_store.get_value("key"),
                other_store.locate_pages([1]),
                other_store.list_keys(LOG),
            ) == (None, {}, [])


def test_write_to_read_only_store_raises(store, store_settings):
    with open_store(store_settings, read_only=True) as reader, pytest.raises(ShoalError):
        reader.write(WriteBatch(put={"key": b"1"}))
    assert store.get_value("key") is None


@pytest.mark.parametrize("read_only", [True, False])
def test_open_store_rejects_newer_format_with_remedy(store, store_settings, read_only):
    assert store.get_value(FORMAT_KEY) == b"%d" % FORMAT
    store.write(WriteBatch(put={FORMAT_KEY: b"%d" % (FORMAT + 1)}))
    with pytest.raises(ShoalError, match=f"has format {FORMAT + 1}.*Upgrade Shoal"):
        open_store(store_settings, read_only)


def test_read_snapshot_joins_parts_and_returns_none_if_one_is_missing(store):
    data = random.Random(0).randbytes(2 * PART_BYTES + 1)
    snapshot = write_snapshot(store, data)
    assert len(snapshot.keys) == 3
    assert read_snapshot(store, snapshot) == data
    store.write(WriteBatch(put={snapshot.keys[1]: None}))
    assert read_snapshot(store, snapshot) is None


def test_expired_lease_can_be_acquired_and_fences_previous_holder(store):
    first, second = Lease(store, "job", timeout_seconds=0.05), Lease(store, "job", timeout_seconds=60)
    assert first.try_acquire()
    time.sleep(0.06)
    assert second.try_acquire()
    assert not store.write(first.fence_write(WriteBatch(put={"key": b"stale"})))
    assert not first.try_acquire()
    second.release()
    assert first.try_acquire()


def test_acquire_after_expiry_fails_only_while_holder_renews(store):
    holder, waiter = Lease(store, "job", timeout_seconds=1.5), Lease(store, "job", timeout_seconds=0.1)
    assert holder.try_acquire()
    with holder.keep_alive():
        assert not waiter.acquire_after_expiry()
    assert Lease(store, "job", timeout_seconds=0.1).try_acquire()
    assert waiter.acquire_after_expiry()


@pytest.mark.parametrize("namespace", ["", "Shoal", "a b", 'a"b', "a}b", "-a", "a" * 101])
def test_store_settings_rejects_invalid_namespace(namespace):
    with pytest.raises(ShoalError, match="--namespace takes"):
        StoreSettings(namespace=namespace)
