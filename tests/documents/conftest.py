from typing import NamedTuple

import pytest

from shoal.documents.files import read_batches
from shoal.settings.reading import ReadingSettings


class ReadResult(NamedTuple):
    documents: list
    bad_rows: list

    @property
    def texts(self):
        return [document.text for document in self.documents]

    @property
    def ids(self):
        return [document.id for document in self.documents]

    @property
    def errors(self):
        return [(row.location, row.cause) for row in self.bad_rows]


@pytest.fixture
def read_path(tmp_path, monkeypatch):
    """Return a function that reads a path in the working directory, after writing any `content` to it."""
    monkeypatch.chdir(tmp_path)

    def read_path(name, content=None, **settings):
        if content is not None:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        bad_rows = []
        batches = read_batches([name], ReadingSettings(**settings), bad_rows.append)
        return ReadResult([document for batch in batches for document in batch], bad_rows)

    return read_path
