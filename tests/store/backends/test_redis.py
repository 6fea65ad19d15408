import pytest

from shoal.errors import ShoalError
from shoal.settings.store import StoreSettings
from shoal.store.base import LOG, StoreFull, StoreUnreachable, WriteBatch
from shoal.store.factory import open_store
from tools.servers import RedisServer, find_free_port


def test_write_retried_with_same_token_is_applied_once(redis_settings):
    with open_store(redis_settings) as store:
        write = WriteBatch(
            preconditions={"key": None}, put={"key": b"first"}, index_inserts={1: [1]}, log_entry=b"e"
        )
        assert store.write(write)
        store.write(WriteBatch(put={"key": b"second"}))
        assert store.write(write)
        assert (store.get_value("key"), len(store.list_keys(LOG))) == (b"second", 1)


def test_open_store_rejects_allkeys_eviction_policy_when_config_command_is_denied():
    with RedisServer({"maxmemory-policy": "allkeys-lru", "appendonly": "no"}) as server:
        server.create_client().execute_command("ACL SETUSER default -config")
        with pytest.raises(ShoalError, match=r"maxmemory-policy is allkeys-lru\. Set that to noeviction"):
            open_store(StoreSettings(server.url))
        assert server.create_client().dbsize() == 0


def test_write_to_full_redis_raises_store_full_unless_allow_when_full_is_set():
    with (
        RedisServer({"maxmemory-policy": "volatile-lru"}) as server,
        open_store(StoreSettings(server.url)) as store,
    ):
        store.write(WriteBatch(put={"large": bytes(2**23)}))
        server.create_client().config_set("maxmemory", 2**22)
        with pytest.raises(StoreFull, match=r"out of memory\. Raise its maxmemory"):
            store.write(WriteBatch(put={"large": None, "new": b"1"}, index_inserts={1: [1]}))
        assert (store.list_keys("large"), store.get_value("new"), store.locate_pages([1])) == (
            ["large"],
            None,
            {},
        )
        assert store.get_usage().used_bytes > store.get_usage().limit_bytes == 2**22
        assert store.write(WriteBatch(put={"large": None}, allow_when_full=True))
        assert store.get_value("large") is None


def test_store_reconnects_and_continues_log_after_redis_restart():
    with RedisServer() as server, open_store(StoreSettings(server.url)) as store:
        store.write(WriteBatch(log_entry=b"1"))
        server.stop()
        with pytest.raises(StoreUnreachable, match=server.address):
            store.get_value("key")
        server.start()
        assert store.write(WriteBatch(log_entry=b"2"))
        assert list(dict(store.iter_items(LOG)).values()) == [b"1", b"2"]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("redis://me:hunter2@127.0.0.1:{closed_port}/0", "Cannot use Redis at redis://127.0.0.1"),
        ("redis://127.0.0.1:{closed_port}/0?password=hunter2", "Cannot use Redis at redis://127.0.0.1"),
        ("unix://{directory}/none.sock?password=hunter2", "Cannot use Redis at unix://"),
        ("redis://me:hunter2@{address}/0", "refused the user name or password"),
        ("redis://:hunter2/x@{address}/0", "Percent-encode"),
        ("redis://:hunter2#x@{address}/0", "Percent-encode"),
        ("redis://:hunter2@127.0.0.1:port/0", "is not a URL"),
        ("redis://:hunter2@{address}/0?colour=red", "is not a URL"),
        ("redis://:hunter2@{address}/first", "is not a URL"),
        ("postgres://me:hunter2@{address}/0", "not postgres://"),
        ("redis:/:hunter2@{address}/0", "is not a URL"),
        (":hunter2@{address}", "is not a URL"),
        ("{address}", "is not a URL"),
    ],
)
def test_open_store_with_bad_url_raises_one_line_error_without_password(redis_server, tmp_path, url, message):
    settings = StoreSettings(
        url.format(closed_port=find_free_port(), address=redis_server.address, directory=tmp_path)
    )
    with pytest.raises(ShoalError, match=message) as raised:
        open_store(settings)
    assert "hunter2" not in f"{raised.value} {settings}"
    assert "\n" not in str(raised.value)
