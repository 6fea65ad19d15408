import http.client
import json
from pathlib import Path

import pytest

from shoal.errors import ShoalError
from shoal.settings.web import WebSettings
from shoal.web.guards import MAX_REQUEST_BYTES
from tests.bootstrap.fixtures import Harness, make_documents
from tools.servers import RedisServer

JSON_HEADERS = {"Content-Type": "application/json"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_web_settings_require_token_for_non_loopback_host(host):
    with pytest.raises(ShoalError, match="Set SHOAL_TOKEN"):
        WebSettings(host, token="")
    assert "secret-token" not in repr(WebSettings(host, token="secret-token"))


def test_server_without_token_accepts_only_loopback_host_names(client):
    def get_status(host, path="/api/status"):
        return client.get(path, headers={"Host": host}).status_code

    assert {get_status(host) for host in ["localhost", "LOCALHOST:1", "127.0.0.1:8000", "[::1]:8000"]} == {
        200
    }
    assert {get_status(host) for host in ["site.example", "127.0.0.1.example:8000", "[", ""]} == {403}
    assert get_status("192.0.2.1:8000", "/healthz") == 200


def test_token_is_required_for_api_but_not_for_page_or_health_check(make_client, store):
    client = make_client(store, token="secret-token")
    paths = client.get("/openapi.json").json()["paths"]
    operations = [(method, path) for path in paths.keys() - {"/healthz"} for method in paths[path]]
    assert len(operations) == 16
    assert {client.request(method, path).status_code for method, path in operations} == {401}
    for invalid_header in [
        b"Bearer secret-toke",
        b"Bearer secret-tokenn",
        b"Basic secret-token",
        b"Bearer \xe9",
        b"Bearer",
    ]:
        assert (
            client.get(
                "/api/status?token=secret-token", headers={b"Authorization": invalid_header}
            ).status_code
            == 401
        )
    assert client.get(
        "/api/status", headers={"Authorization": "bearer secret-token", "Host": "topics.example"}
    ).is_success
    assert client.get("/").is_success
    assert client.get("/healthz").is_success


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (JSON_HEADERS | {"Origin": "http://site.example"}, 403),
        (JSON_HEADERS | {"Origin": "http://localhost:9000"}, 403),
        (JSON_HEADERS | {"Origin": "null"}, 403),
        (JSON_HEADERS | {"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 400),
        ({}, 400),
        (JSON_HEADERS | {"Origin": "http://localhost:8000"}, 200),
        (JSON_HEADERS | {"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
def test_correction_requires_json_from_same_origin_or_non_browser_client(client, harness, headers, status):
    baking = harness.find_cluster("baking")
    response = client.post("/api/corrections/pin", content=json.dumps({"cluster": baking}), headers=headers)
    assert response.status_code == status
    assert harness.clusters[baking].pinned == (status == 200)


def test_read_only_server_rejects_corrections(make_client, store, harness):
    response = make_client(store, read_only=True).post(
        "/api/corrections/pin", json={"cluster": harness.find_cluster("baking")}
    )
    assert (response.status_code, "--read-only" in response.json()["error"]) == (403, True)


@pytest.mark.parametrize("chunked", [False, True])
def test_oversized_request_is_rejected_before_body_is_complete(start_server, store, chunked):
    connection = http.client.HTTPConnection(start_server(store).removeprefix("http://"), timeout=30)
    length_header = (
        {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": str(MAX_REQUEST_BYTES + 1)}
    )
    connection.request("POST", "/api/classify", headers=JSON_HEADERS | length_header)
    if chunked:
        connection.send(b"%x\r\n%s" % (2 * MAX_REQUEST_BYTES, b" " * (MAX_REQUEST_BYTES + 1)))
    response = connection.getresponse()
    assert response.status == 413
    assert json.load(response) == {"error": "The request body exceeds 1,048,576 bytes.", "code": "too_large"}
    connection.close()


@pytest.mark.parametrize("body", [b"{", b"\xff\xfe{", b"[" * 100_000, b'{"texts": [1e999, NaN]}'], ids=len)
def test_malformed_json_body_returns_bad_request(client, body):
    response = client.post("/api/classify", content=body, headers=JSON_HEADERS)
    assert (response.status_code, response.json()["code"]) == (400, "bad_request")


def test_server_does_not_create_missing_store_and_detects_replaced_file(make_client, tmp_path):
    client = make_client(store := str(tmp_path / "later.db"))
    for topics in [("baking", "sailing"), ("baking", "sailing", "banking")]:
        assert client.get("/api/clusters").json()["code"] == "no_model"
        assert not Path(store).exists()
        harness = Harness(store)
        harness.run_bootstrap(make_documents(*topics), clusters=len(topics))
        harness.store.close()
        assert client.get("/api/clusters").json()["total"] == len(topics)
        Path(store).unlink()


def test_server_stays_healthy_when_redis_is_empty_or_down(make_client):
    with RedisServer() as redis:
        client = make_client(redis.url.replace("://", "://default:secret-token@"))
        assert client.get("/api/status").json()["code"] == "no_model"
        assert redis.create_client().dbsize() == 0
        Harness(redis.url).run_bootstrap(make_documents("baking", "sailing"), clusters=2)
        assert client.get("/api/status").json()["documents"] == 60
        redis.stop()
        response = client.get("/api/clusters")
        assert (response.status_code, response.json()["code"]) == (503, "store_unavailable")
        assert "secret-token" not in response.text
        assert client.get("/healthz").is_success
        redis.start()
        assert client.get("/api/clusters").json()["total"] == 2
