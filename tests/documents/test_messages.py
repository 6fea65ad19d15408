import base64
import io
import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest

from shoal.documents.errors import BadRecord, DecoderUnavailable
from shoal.documents.messages import MessageDecoder
from shoal.documents.records import Document, Source
from shoal.errors import ShoalError
from shoal.settings.reading import ReadingSettings

SOURCE = Source("documents", 2, 9041)
TIMESTAMP = datetime(2027, 1, 2, 9, 30, tzinfo=UTC)


def decode_message(value, key=None, **settings):
    return MessageDecoder(ReadingSettings(**settings)).decode(key, value, SOURCE)


def get_error_cause(function, *arguments, **settings):
    with pytest.raises(BadRecord) as exception_info:
        function(*arguments, **settings)
    return exception_info.value.cause


def test_decode_json_returns_id_text_timestamp_and_kept_fields():
    value = b'{"id": 7, "text": "bins", "timestamp": "2027-01-02T10:30:00+01:00", "who": {"team": "waste"}}'
    assert decode_message(value, b"customer-1") == Document("7", "bins", TIMESTAMP)
    assert decode_message(value, keep_field=("who.team", "absent")).fields == {
        "who.team": "waste",
        "absent": None,
    }


def test_decode_with_key_as_id_uses_key_and_treats_tombstone_as_deletion():
    assert decode_message(b'{"id": 7, "text": "bins"}', b"k", key_as_id=True) == Document("k", "bins")
    assert decode_message(None, b"k", key_as_id=True) == Document("k", None)
    assert get_error_cause(decode_message, None, b"k") == "no_text"
    assert {
        get_error_cause(decode_message, b"{}", key, key_as_id=True) for key in (None, b"", b"\xff", b"\0\1")
    } == {"bad_id"}


def test_decode_generates_different_id_for_recreated_topic():
    decoder = MessageDecoder(ReadingSettings(format="text"))
    old, repeated, new = (decoder.decode(None, b"{bins", SOURCE, topic_id) for topic_id in "aab")
    assert old.id.startswith("documents:2:9041:")
    assert (old.text, old.id == repeated.id, old.id == new.id) == ("{bins", True, False)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b'{"text": "bins", "other": "\xff"}', "encoding"),
        (b'{"text": "bi', "malformed"),
        (b"", "malformed"),
        (b'"bins"', "malformed"),
        (b'{"body": "bins"}', "no_text"),
        (b'{"text": null}', "no_text"),
        (b'{"text": "bins", "id": true}', "bad_id"),
        (b'{"text": "bins", "id": 1e20}', "bad_id"),
        (b'{"text": "bins", "timestamp": "01/02/2027"}', "bad_timestamp"),
        pytest.param(b" " * 1_000_001, "too_large", id="long"),
        pytest.param(b'{"a":' * 100_000, "too_large", id="deep"),
    ],
)
def test_decode_invalid_message_raises_bad_record_with_cause(value, cause):
    assert get_error_cause(decode_message, value) == cause


def test_decode_with_custom_decoder_converts_results_and_classifies_errors(tmp_path, monkeypatch):
    (tmp_path / "own_decoder.py").write_text(
        "def unpack(value):\n"
        "    if value == b'down': raise ConnectionError\n"
        "    id, text = value.decode().split('|')\n"
        "    return {'id': id, 'text': text} if id else text\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert decode_message(b"7|bins", decoder="own_decoder:unpack") == Document("7", "bins")
    assert decode_message(b"|bins", decoder="own_decoder:unpack").text == "bins"
    assert get_error_cause(decode_message, b"bins", decoder="own_decoder:unpack") == "malformed"
    with pytest.raises(DecoderUnavailable):
        decode_message(b"down", decoder="own_decoder:unpack")
    with pytest.raises(ShoalError, match="Cannot load --decoder own_decoder:absent"):
        decode_message(b"", decoder="own_decoder:absent")


def build_record_schema(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": field_name, "type": field_type} for field_name, field_type in fields.items()],
    }


NOTE_SCHEMA = build_record_schema("Note", body=["null", "string"])
TIMESTAMP_TYPE = {"type": "long", "logicalType": "timestamp-millis"}
REGISTRY_RESPONSES = {
    "/schemas/ids/1": {
        "schema": json.dumps(build_record_schema("Ticket", id="long", note="Note", timestamp=TIMESTAMP_TYPE)),
        "references": [{"name": "Note", "subject": "notes/v", "version": 3}],
    },
    "/subjects/notes%2Fv/versions/3": {"schema": json.dumps(NOTE_SCHEMA)},
    "/schemas/ids/2": {"schema": '"string"'},
    "/schemas/ids/3": {"schema": "message Ticket {}", "schemaType": "PROTOBUF"},
    "/schemas/ids/4": {"schema": json.dumps(build_record_schema("Thread", reply=["null", "Thread"]))},
}


def encode_avro_message(id, schema, value):
    output = io.BytesIO()
    fastavro.schemaless_writer(output, schema, value)
    return id.to_bytes(5) + output.getvalue()


TICKET = encode_avro_message(
    1,
    build_record_schema("Ticket", id="long", note=NOTE_SCHEMA, timestamp=TIMESTAMP_TYPE),
    {"id": 7, "note": {"body": "bins"}, "timestamp": TIMESTAMP},
)


class RegistryHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        status, response = 200, REGISTRY_RESPONSES.get(self.path)
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"shoal:p@ss").decode():
            status, response = 401, {"error_code": 401}
        elif self.server.failure_status:
            status, response = self.server.failure_status, "<html>"
        elif response is None:
            status, response = 404, {"error_code": 40403, "message": "Schema not found"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(response).encode())


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), RegistryHandler) as server:
        server.requested_paths, server.failure_status = [], None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def create_avro_decoder(registry, password="p%40ss", **settings):
    url = f"http://shoal:{password}@127.0.0.1:{registry.server_port}/"
    reading_settings = ReadingSettings(
        format="avro", schema_registry=url, text_field=("note.body",), **settings
    )
    return MessageDecoder(reading_settings)


def test_decode_avro_fetches_each_schema_once(registry):
    decoder = create_avro_decoder(registry)
    assert [decoder.decode(None, TICKET, SOURCE) for _ in range(2)] == [Document("7", "bins", TIMESTAMP)] * 2
    assert registry.requested_paths == list(REGISTRY_RESPONSES)[:2]


def test_decode_avro_with_key_as_id_decodes_key(registry):
    decoder = create_avro_decoder(registry, key_as_id=True)
    assert decoder.decode(encode_avro_message(2, "string", "k"), TICKET, SOURCE).id == "k"


@pytest.mark.parametrize(
    "value",
    [
        *(
            b"{}",
            TICKET[:-3],
            TICKET + b"x",
            encode_avro_message(3, "string", "a"),
            encode_avro_message(99, "string", "a"),
        ),
        pytest.param((4).to_bytes(5) + b"\2" * 900_000 + b"\0", id="deep"),
    ],
)
def test_decode_invalid_avro_or_unknown_schema_raises_bad_record(registry, value):
    assert get_error_cause(create_avro_decoder(registry).decode, None, value, SOURCE) == "malformed"


@pytest.mark.parametrize("status", [200, 404, 503])
def test_decode_avro_raises_retryable_error_until_registry_recovers(registry, status):
    decoder, registry.failure_status = create_avro_decoder(registry), status
    with pytest.raises(DecoderUnavailable, match=f"HTTP {status}"):
        decoder.decode(None, TICKET, SOURCE)
    registry.failure_status = None
    assert decoder.decode(None, TICKET, SOURCE).text == "bins"


def test_registry_authentication_and_connection_errors_are_retryable_and_omit_password(registry):
    decoder = create_avro_decoder(registry, password="hunter2")
    with pytest.raises(DecoderUnavailable, match="HTTP 401") as authentication_error:
        decoder.decode(None, TICKET, SOURCE)
    registry.shutdown()
    registry.server_close()
    with pytest.raises(DecoderUnavailable, match="cannot be reached") as connection_error:
        decoder.decode(None, TICKET, SOURCE)
    with pytest.raises(ShoalError, match="percent-encoded") as url_error:
        create_avro_decoder(registry, password="12/hunter2")
    assert "hunter2" not in f"{authentication_error.value} {connection_error.value} {url_error.value}"
