"""The checksum of a backup."""

import xxhash

from shoal.store.base import Store, StoreDamaged, WriteBatch
from shoal.store.schema import CHECKSUM, FORMAT_KEY, check_format

# Values are up to a few megabytes each.
KEY_BATCH_SIZE = 32


def compute_checksum(store: Store) -> bytes:
    """Return the value for the CHECKSUM key: a hash of every other key and value of `store`, in key order."""
    digest = xxhash.xxh3_128()
    for keys in store.iter_key_batches("", KEY_BATCH_SIZE):
        for key, value in store.get_existing(keys).items():
            if key != CHECKSUM:
                digest.update(b"%s\0%d\0" % (key.encode(), len(value)))
                digest.update(value)
    return digest.hexdigest().encode()


def write_checksum(store: Store) -> None:
    """Write the checksum of the current contents of `store` into it."""
    store.write(WriteBatch(put={CHECKSUM: compute_checksum(store)}))


def verify_checksum(store: Store) -> bool:
    """Return whether `store` has a checksum. Raise if that does not match, or the format is too new."""
    stored_format, checksum = store.get_values([FORMAT_KEY, CHECKSUM])
    check_format(stored_format, store.name)
    if checksum is not None and checksum != compute_checksum(store):
        raise StoreDamaged(store.name, "its checksum does not match")
    return checksum is not None
