"""What the tests of the reader share."""

import pytest

import fastrev as fr
from fastrev.io.formats import lines


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes as a file, and reads that. The name looks like a glob pattern."""

    def save_and_read(content, name="reviews [1]", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return fr.read(tmp_path / name, **options)

    return save_and_read


@pytest.fixture(params=["Python", "Arrow"])
def parser(request, monkeypatch):
    """Runs a test twice, since Arrow would otherwise see no file as small as a test's."""
    if request.param == "Arrow":
        monkeypatch.setattr(lines, "SMALLEST_FILE_FOR_ARROW", 0)
