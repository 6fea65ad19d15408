import pytest

from tools.installation import Installation


@pytest.fixture
def installation(kafka_server, redis_server, tmp_path):
    with Installation(kafka_server, redis_server.url, tmp_path) as installation:
        yield installation
