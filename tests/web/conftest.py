import shutil
import threading

import pytest
import uvicorn
from fastapi.testclient import TestClient

from shoal.documents.records import Document
from shoal.settings.clustering import StreamSettings
from shoal.settings.store import StoreSettings
from shoal.settings.web import WebSettings
from shoal.web.app import create_app
from shoal.web.live import ModelProvider
from shoal.web.server import create_listener
from tests.bootstrap.fixtures import FIRST_TOPICS, Harness, make_documents
from tests.web.texts import MARKUP_ID, MARKUP_TEXT


@pytest.fixture(scope="package")
def template_store(tmp_path_factory):
    """Four bootstrapped clusters, then a spawned dentistry cluster and a burst of sailing documents."""
    path = tmp_path_factory.mktemp("web") / "template.db"
    harness = Harness(str(path))
    harness.run_bootstrap(make_documents(*FIRST_TOPICS, count_per_topic=60), clusters=4)
    harness.worker.process_batch(
        make_documents("dentistry", count_per_topic=20)
        + make_documents("sailing", count_per_topic=70, start=60)
    )
    harness.worker.process_batch([Document(MARKUP_ID, MARKUP_TEXT)])
    harness.worker.finish_maintenance()
    harness.store.close()
    return path


@pytest.fixture
def store(template_store, tmp_path):
    return str(shutil.copy(template_store, tmp_path / "shoal.db"))


@pytest.fixture
def harness(store):
    harness = Harness(store)
    yield harness
    harness.store.close()


@pytest.fixture
def make_app():
    providers = []

    def create_test_app(store, token=None, read_only=False, namespace="shoal"):
        providers.append(ModelProvider(StoreSettings(store, namespace), StreamSettings(), read_only))
        return create_app(providers[-1], token)

    yield create_test_app
    for provider in providers:
        provider.close()


@pytest.fixture
def make_client(make_app):
    return lambda *store, **options: TestClient(make_app(*store, **options), "http://localhost:8000")


@pytest.fixture
def client(make_client, store):
    return make_client(store)


@pytest.fixture
def start_server(make_app):
    """A function that starts a server on a free loopback port, and returns its URL."""
    running_servers = []

    def start_server(*store, **options):
        listener = create_listener(WebSettings(port=0))
        server = uvicorn.Server(uvicorn.Config(make_app(*store, **options), log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        running_servers.append((server, thread))
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    yield start_server
    for server, thread in running_servers:
        server.should_exit = True
        thread.join()
