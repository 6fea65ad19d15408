"""Generic typed access to a store's keys. `tables.py` has one accessor for each key family.

A read method takes the store. A write method only adds to a `WriteBatch`, which the caller commits.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from shoal.store.base import Store, WriteBatch, get_next_key
from shoal.store.schema import ETAG_LENGTH, decode_value, encode_value, generate_etag


@dataclass(frozen=True)
class Codec[T, Encoded]:
    """Converts a value to stored bytes, or a table's key to the text after its prefix, and back."""

    encode: Callable[[T], Encoded]
    decode: Callable[[Encoded], T]


@dataclass(frozen=True)
class Tagged[T]:
    """A value with an etag for compare-and-swap. Each new instance gets a random one."""

    value: T
    etag: bytes = field(default_factory=generate_etag)


def build_msgpack_codec[T](value_type: type[T]) -> Codec[T, bytes]:
    """Return the codec that stores a `value_type` as MessagePack."""
    return Codec(encode_value, partial(decode_value, value_type=value_type))


def build_etag_codec[T](value_type: type[T]) -> Codec[Tagged[T], bytes]:
    """Return the codec that stores an etag, followed by a `value_type` as MessagePack."""
    return Codec(
        lambda tagged: tagged.etag + encode_value(tagged.value),
        lambda data: Tagged(decode_value(data[ETAG_LENGTH:], value_type), data[:ETAG_LENGTH]),
    )


class Value[T]:
    """The single value under `key`, converted by `codec`."""

    def __init__(self, key: str, codec: Codec[T, bytes]) -> None:
        self._key = key
        self._codec = codec

    def read(self, store: Store) -> T | None:
        """Return the value in `store`, or None if it is absent."""
        data = store.get_value(self._key)
        return None if data is None else self._codec.decode(data)

    def exists(self, store: Store) -> bool:
        """Return whether `store` has the value, without decoding it."""
        return store.get_value(self._key) is not None

    def put(self, write: WriteBatch, value: T) -> None:
        """Make `write` store `value`."""
        write.put[self._key] = self._codec.encode(value)

    def create(self, write: WriteBatch, value: T) -> None:
        """Make `write` store `value`, on the precondition that the key is absent."""
        self.require(write, None)
        self.put(write, value)

    def delete(self, write: WriteBatch) -> None:
        """Make `write` delete the value."""
        write.put[self._key] = None

    def require(self, write: WriteBatch, value: T | None) -> None:
        """Add the precondition to `write` that the key holds `value`, or is absent if that is None.

        The store compares ASCII prefixes, so the codec must encode `value` as ASCII.
        """
        write.preconditions[self._key] = None if value is None else self._codec.encode(value)

    def require_present(self, write: WriteBatch) -> None:
        """Add the precondition to `write` that the key exists."""
        write.preconditions[self._key] = b""

    def require_etag(self, write: WriteBatch, etag: bytes) -> None:
        """Add the precondition to `write` that the value, which must be `Tagged`, still has `etag`."""
        write.preconditions[self._key] = etag


class Table[K, T]:
    """The values under `prefix`, in key order. `key_codec` converts keys, and `value_codec` values.

    `table[key]` is the accessor of one value. A cursor is an opaque string that marks a position in the
    key order of the whole store, and may be stored.
    """

    def __init__(self, prefix: str, key_codec: Codec[K, str], value_codec: Codec[T, bytes]) -> None:
        self._prefix = prefix
        self._key_codec = key_codec
        self._value_codec = value_codec

    def __getitem__(self, key: K) -> Value[T]:
        return Value(self._encode_key(key), self._value_codec)

    def exists(self, store: Store) -> bool:
        """Return whether the table has at least one key in `store`."""
        return bool(store.list_keys(self._prefix, limit=1))

    def count_keys(self, store: Store) -> int:
        """Return the number of keys in `store`."""
        return len(store.list_all_keys(self._prefix))

    def list_keys(self, store: Store, limit: int, cursor: str = "") -> list[K]:
        """Return at most `limit` keys of `store`, starting at `cursor`."""
        return self._decode_keys(store.list_keys(self._prefix, cursor, limit))

    def list_all_keys(self, store: Store) -> list[K]:
        """Return every key in `store`."""
        return self._decode_keys(store.list_all_keys(self._prefix))

    def iter_key_batches(self, store: Store, batch_size: int) -> Iterator[list[K]]:
        """Yield every key in `store`, at most `batch_size` at a time."""
        return map(self._decode_keys, store.iter_key_batches(self._prefix, batch_size))

    def iter_items(self, store: Store) -> Iterator[tuple[K, T]]:
        """Yield every key in `store` with its value. The values must be small."""
        for key, data in store.iter_items(self._prefix):
            yield self._decode_key(key), self._value_codec.decode(data)

    def read_many(self, store: Store, keys: Iterable[K]) -> dict[K, T]:
        """Return the value of each of `keys` that `store` has, in the order of `keys`, in one round trip."""
        keys = list(keys)
        values = store.get_values(list(map(self._encode_key, keys)))
        decode = self._value_codec.decode
        return {key: decode(data) for key, data in zip(keys, values, strict=True) if data is not None}

    def contains_all(self, store: Store, keys: Iterable[K]) -> bool:
        """Return whether `store` has all of `keys`, without decoding their values."""
        return None not in store.get_values(list(map(self._encode_key, keys)))

    def delete_many(self, write: WriteBatch, keys: Iterable[K]) -> None:
        """Make `write` delete `keys`."""
        write.delete_keys(map(self._encode_key, keys))

    def require_absent(self, write: WriteBatch, keys: Iterable[K]) -> None:
        """Add the precondition to `write` that none of `keys` exists."""
        write.preconditions.update(dict.fromkeys(map(self._encode_key, keys)))

    def is_changed_by(self, write: WriteBatch, key: K) -> bool:
        """Return whether `write` stores or deletes `key`."""
        return self._encode_key(key) in write.put

    def get_cursor(self, key: K | None = None) -> str:
        """Return the cursor that starts at `key`, or at the table's first key if that is None."""
        return self._prefix if key is None else self._encode_key(key)

    def get_cursor_after(self, key: K) -> str:
        """Return the cursor that starts just after `key`."""
        return get_next_key(self._encode_key(key))

    def _encode_key(self, key: K) -> str:
        return self._prefix + self._key_codec.encode(key)

    def _decode_key(self, key: str) -> K:
        return self._key_codec.decode(key.removeprefix(self._prefix))

    def _decode_keys(self, keys: Iterable[str]) -> list[K]:
        return list(map(self._decode_key, keys))
