"""Hashes words to 64-bit keys (FNV-1a), and indexes keys in open-addressing hash tables."""

from collections.abc import Iterable

import numpy as np

from shoal.jit import kernel

EMPTY_KEY = np.uint64(0xCBF29CE484222325)  # the FNV offset basis
_FNV_PRIME = np.uint64(0x100000001B3)
_FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def extend_key(key: np.uint64, unit: int) -> np.uint64:
    """Return the FNV-1a hash `key` updated with `unit`, which is a byte or another integer."""
    return (key ^ np.uint64(unit)) * _FNV_PRIME


@kernel
def hash_to_slot(key: np.uint64, size: int) -> int:
    """Return the Fibonacci hash of `key` in `range(size)`. `size` must be a power of two."""
    return int(np.int64((np.uint64(key) * _FIBONACCI_MULTIPLIER) >> np.uint64(32))) & (size - 1)


@kernel
def compute_table_size(key_count: int) -> int:
    """Return the slot count for `key_count` keys: a power of two, for a load factor of at most 0.5."""
    size = 4
    while size < 2 * key_count:
        size *= 2
    return size


@kernel
def find_slot(slots: np.ndarray, keys: np.ndarray, key: np.uint64) -> int:
    """Return the slot of `key` by linear probing, or the empty slot in which to insert it.

    `slots` is int32 [table size]: an index into `keys` (uint64 [keys]), or -1 for an empty slot.
    """
    slot = hash_to_slot(key, len(slots))
    while slots[slot] >= 0 and keys[slots[slot]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def _build_slots(keys: np.ndarray, capacity: int) -> np.ndarray:
    """Return the slots (int32 [table size]) for the distinct `keys`, sized for `capacity` keys."""
    slots = np.full(compute_table_size(capacity), -1, np.int32)
    for key_index, key in enumerate(keys):
        slots[find_slot(slots, keys, key)] = key_index
    return slots


@kernel
def factorise_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Index the distinct values of `keys` (uint64 [keys]) in order of first occurrence.

    Return the index of each key (int32 [keys]) and the first position of each index (int32 [distinct keys]).
    """
    key_indices, first_positions = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    distinct_keys, count, position = np.empty(len(keys), np.uint64), 0, 0
    while position < len(keys):
        # Most words are repeats, and a small table stays in the CPU cache. It grows when it is half full.
        slots = _build_slots(distinct_keys[:count], max(4 * count, len(keys) // 8))
        while position < len(keys) and 2 * count < len(slots):
            slot = find_slot(slots, distinct_keys, keys[position])
            if slots[slot] < 0:
                slots[slot], distinct_keys[count], first_positions[count] = count, keys[position], position
                count += 1
            key_indices[position] = slots[slot]
            position += 1
    return key_indices, first_positions[:count]


@kernel
def _find_keys(slots: np.ndarray, keys: np.ndarray, query_keys: np.ndarray) -> np.ndarray:
    """Return the index in `keys` of each of `query_keys`, or -1, as int32 [query keys]."""
    key_indices = np.empty(len(query_keys), np.int32)
    for position, key in enumerate(query_keys):
        key_indices[position] = slots[find_slot(slots, keys, key)]
    return key_indices


@kernel
def _hash_lines(data: np.ndarray) -> np.ndarray:
    """Return the key of each newline-terminated line of `data` (uint8 [bytes]), as uint64 [lines]."""
    keys, count, key = np.empty(len(data), np.uint64), 0, EMPTY_KEY
    for byte in data:
        if byte == 10:
            keys[count], key = key, EMPTY_KEY
            count += 1
        else:
            key = extend_key(key, byte)
    return keys[:count].copy()


def hash_words(words: Iterable[str]) -> np.ndarray:
    """Return the keys of `words`, as uint64 [words]. They equal the tokeniser's for normalised words."""
    return _hash_lines(np.frombuffer("\n".join([*words, ""]).encode(), np.uint8))


class KeyTable:
    """Maps each of the distinct `keys` to its index. It is immutable, so threads can share it."""

    def __init__(self, keys: np.ndarray) -> None:
        self.keys = np.array(keys, np.uint64)
        self.slots = _build_slots(self.keys, len(self.keys))

    def find_indices(self, query_keys: np.ndarray) -> np.ndarray:
        """Return the index of each of `query_keys` (uint64), or -1 if it is absent, as int32 [query keys]."""
        return _find_keys(self.slots, self.keys, query_keys)
