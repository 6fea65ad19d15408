"""Times every command and HTTP request on several stores. `benchmarks.scale` runs it."""

import json
import re
import statistics
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from subprocess import PIPE
from urllib.parse import urlencode

import click

from benchmarks.driver import ScratchStore, time_call
from benchmarks.tables import print_header, print_row

QUERY_WORD_COUNT = 3

Request = tuple[str, object]  # (path, JSON body to POST, or None for GET)


def compare_stores(stores: list[ScratchStore], texts: list[str]) -> None:
    """Print request and command timings with one column for each of `stores`, which this modifies.

    `texts` are the documents to search for, explain and classify.
    """
    reports = [store.run_command("status", "--json").read_records()[0]["store"]["model"] for store in stores]
    column_titles = [
        f"{report['documents']:,} documents, {sum(report['clusters'].values()):,} clusters"
        for report in reports
    ]
    print_header("`shoal serve`, median / worst ms", *column_titles)
    columns = [dict(time_requests(store, texts)) for store in stores]
    for name in columns[0]:
        print_row(name, [column[name] for column in columns])
    print_header("Command, seconds with start-up", *column_titles)
    for row in zip(*(time_commands(store, texts[0]) for store in stores), strict=True):
        print_row(f"`{row[0][0]}`", [f"{elapsed_seconds:.2f}" for _, elapsed_seconds in row])


def build_query(text: str) -> str:
    """Return a search query of the longest words of `text`."""
    return " ".join(sorted(text.split(), key=len)[-QUERY_WORD_COUNT:])


def time_requests(store: ScratchStore, texts: list[str]) -> Iterator[tuple[str, str]]:
    """Serve `store`, and yield (request type, "median / maximum" ms) for requests built from `texts`."""
    requests_by_name: dict[str, list[Request]] = {
        "first search, which waits for the index": [("/api/search?q=water", None)],
        "search": [(f"/api/search?{urlencode({'q': build_query(text)})}", None) for text in texts],
        "explain": [("/api/explain", {"text": text}) for text in texts],
        "classify": [("/api/classify", {"texts": [text]}) for text in texts],
        "topic list": [("/api/clusters", None)] * len(texts),
    }
    with store.start_command("serve", "--port", 0, stderr=PIPE) as server:
        assert server.stderr
        matches = (re.search(rb"http://127\.0\.0\.1:(\d+)", line) for line in server.stderr)
        if not (port_match := next(filter(None, matches), None)):
            raise click.ClickException("shoal serve exited before it printed its address.")
        with closing(HTTPConnection("127.0.0.1", int(port_match[1]))) as connection:
            for name, requests in requests_by_name.items():
                latencies_ms = [1000 * time_call(send_request, connection, *request) for request in requests]
                yield name, f"{statistics.median(latencies_ms):,.0f} / {max(latencies_ms):,.0f}"


def send_request(connection: HTTPConnection, path: str, body: object) -> None:
    """Request `path` on `connection`, and read the response: POST `body` as JSON, or GET if it is None."""
    if body is None:
        connection.request("GET", path)
    else:
        connection.request("POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"})
    response = connection.getresponse()
    response_body = response.read()
    if response.status != 200:
        raise click.ClickException(f"{path} returned status {response.status}: {response_body.decode()}")


def time_commands(store: ScratchStore, text: str) -> Iterator[tuple[str, float]]:
    """Run every command on `store`, and yield (command, seconds). `text` is the one to explain and search."""
    first_id, second_id, third_id = (cluster["id"] for cluster in store.list_clusters()[:3])
    document_id = store.run_command("export", "--no-text", "--cluster", third_id).read_records()[-1]["id"]
    backup_path = store.directory / "backup"
    commands: dict[str, list[object]] = {
        "status": [],
        "clusters": [],
        "clusters --tree": [],
        "resolve": [first_id],
        "generations": [],
        "explain": ["--", text],
        "search": ["--", build_query(text)],
        "export": [],
        "export --format csv": [],
        "evaluate": [],
        "backup": [backup_path],
        "restore": [backup_path, "--store", store.directory / "restored.db"],
        "bootstrap --from-store --dry-run": [],
        "correct rename": [first_id, "Another name"],
        "correct move": [document_id, first_id],
        "correct merge": [second_id, first_id],
        "correct split": [first_id],
        "forget": [document_id],
    }
    for command, arguments in commands.items():
        yield command, store.run_command(*command.split(), *arguments).seconds
