"""Decodes Avro messages in the Schema Registry wire format: a zero byte, a 4-byte schema id, the value."""

import base64
import http.client
import io
import json
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from shoal.documents.errors import BadRecord, DecoderUnavailable, quote_value
from shoal.errors import MissingExtra, ShoalError

try:
    import fastavro
except ImportError:
    raise MissingExtra("--format avro", "avro") from None

TIMEOUT_SECONDS = 5
MAX_RESPONSE_BYTES = 10_000_000
SCHEMA_NOT_FOUND = 40403  # a registry error code; HTTP 404 alone may come from a wrong URL or a proxy


class SchemaRegistryClient:
    """An HTTP client of the Schema Registry at `url`, which may contain `user:password@`."""

    def __init__(self, url: str | None) -> None:
        try:
            parts = urlsplit(url or "")
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
            if "@" in parts.path + parts.query + parts.fragment:  # a password with an unescaped / ? or #
                raise ValueError
        except ValueError:
            remedy = "such as http://localhost:8081, with any password percent-encoded"
            raise ShoalError(f"--format avro needs --schema-registry URL, {remedy}.") from None
        credentials, _, host = parts.netloc.rpartition("@")
        self._url = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
        self._basic_auth = base64.b64encode(unquote(credentials).encode()).decode()

    def fetch_schema(self, path: str) -> dict[str, Any]:
        """Return the schema entry at the API `path`, such as `/schemas/ids/1`.

        Raise BadRecord if the registry reports that the schema does not exist, and DecoderUnavailable for any
        other failure.
        """
        request = urllib.request.Request(self._url + path)
        if self._basic_auth:
            request.add_unredirected_header("Authorization", f"Basic {self._basic_auth}")
        try:
            try:
                response = urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
            except urllib.error.HTTPError as http_error:
                response = http_error
            with response:
                body = response.read(MAX_RESPONSE_BYTES)
        except (OSError, http.client.HTTPException) as error:
            raise self._build_unavailable_error(
                f"cannot be reached ({getattr(error, 'reason', error)})"
            ) from None
        try:
            entry = dict(json.loads(body))
        except ValueError, TypeError:
            entry = {}
        if entry.get("error_code") == SCHEMA_NOT_FOUND:
            raise BadRecord("malformed", f"the Schema Registry has no {path}")
        if "schema" not in entry:
            raise self._build_unavailable_error(f"returned no schema for {path} (HTTP {response.status})")
        return entry

    def _build_unavailable_error(self, reason: str) -> DecoderUnavailable:
        return DecoderUnavailable(f"The Schema Registry at {self._url} {reason}; check --schema-registry.")


class AvroReader:
    """Decodes messages with schemas from the registry at `registry_url`, and caches the schemas."""

    def __init__(self, registry_url: str | None) -> None:
        self._registry = SchemaRegistryClient(registry_url)
        self._schemas: dict[int, Any] = {}

    def decode_message(self, message: bytes) -> object:
        """Return the decoded value of `message`. Raise BadRecord or DecoderUnavailable on failure."""
        if len(message) < 5 or message[0] != 0:
            raise BadRecord("malformed", "not Avro: the message does not start with a schema id")
        schema_id = int.from_bytes(message[1:5])
        body = io.BytesIO(message[5:])
        try:
            if schema_id not in self._schemas:
                self._schemas[schema_id] = self._parse_schema(
                    self._registry.fetch_schema(f"/schemas/ids/{schema_id}"), {}, set()
                )
            value = fastavro.schemaless_reader(body, self._schemas[schema_id], None)
        except BadRecord, DecoderUnavailable:
            raise
        except Exception as error:  # fastavro raises arbitrary exception types for invalid bytes
            raise BadRecord("malformed", f"not Avro of schema {schema_id} ({quote_value(error)})") from None
        if body.read(1):
            raise BadRecord("malformed", f"not Avro of schema {schema_id} (trailing bytes after the value)")
        return value

    def _parse_schema(
        self, entry: dict[str, Any], named_schemas: dict[str, Any], fetched_paths: set[str]
    ) -> Any:
        """Return the parsed schema of `entry`, after parsing its references into `named_schemas`."""
        if (schema_type := entry.get("schemaType", "AVRO")) != "AVRO":
            raise BadRecord("malformed", f"the message's schema is {quote_value(schema_type)}, not Avro")
        for reference in entry.get("references", ()):
            path = f"/subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}"
            if path not in fetched_paths:
                fetched_paths.add(path)
                self._parse_schema(self._registry.fetch_schema(path), named_schemas, fetched_paths)
        return fastavro.parse_schema(json.loads(entry["schema"]), named_schemas)
