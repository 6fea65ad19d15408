"""Simulates a host crash in which the test Redis server loses its most recent writes."""

import contextlib

from tools.servers import RedisServer


def create_truncatable_redis():
    """Return a Redis server that does not rewrite its append-only file, so the file can be truncated."""
    return RedisServer({"auto-aof-rewrite-percentage": 0})


@contextlib.contextmanager
def discard_writes(redis: RedisServer):
    """Restart `redis` when the block exits, without the writes that it accepted inside the block."""
    aof_directory = redis.data_directory / "appendonlydir"
    sizes = {path: path.stat().st_size for path in aof_directory.glob("*.incr.aof")}
    yield
    redis.kill()
    # If Redis has rewritten the files, nothing is truncated and this is an ordinary crash.
    if sizes.keys() == set(aof_directory.glob("*.incr.aof")):
        for path, size in sizes.items():
            with path.open("r+b") as file:
                file.truncate(size)
    redis.start()
