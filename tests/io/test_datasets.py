"""Downloading published data sets, from a local server that stands in for the publisher."""

import gzip
import hashlib
import http.server
import re
import threading
from typing import NamedTuple

import pytest

import fastrev as fr
from fastrev.io.catalogue import download
from fastrev.io.catalogue.checksums import CHECKSUMS
from fastrev.io.catalogue.published import CATALOGUE

NAME = "amazon2014/musical_instruments_5"
BODY = gzip.compress(b'{"reviewerID": "A", "asin": "007", "overall": 4, "reviewText": "Good"}\n')
TABLE = b"A,007,4,1400000000\nB,007,5,1400000000\n"
PAGE = b"<!DOCTYPE html>\n<html><body>Please sign in, or try again, later.</body></html>\n"


class Reply(NamedTuple):
    """What the server answers to one request."""

    status: int
    body: bytes
    declared_length: int | None


def whole(body):
    """A successful reply that is as long as it says."""
    return Reply(200, body, len(body))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for the publisher. It sends `replies` in turn, and then the last one again."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            turn = min(served.n_requests, len(served.replies) - 1)
            reply = served.replies[turn]
            served.n_requests += 1
            self.send_response(reply.status)
            if reply.declared_length is not None:
                self.send_header("Content-Length", reply.declared_length)
            self.end_headers()
            self.wfile.write(reply.body)

    monkeypatch.setattr(download, "_SECONDS_BETWEEN_TRIES", (0, 0))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.n_requests = 0
        served.replies = [whole(BODY)]
        url = f"http://127.0.0.1:{served.server_port}/reviews.json.gz"
        source = CATALOGUE[NAME]._replace(url=url, checksum=hashlib.sha256(BODY).hexdigest())
        monkeypatch.setitem(CATALOGUE, NAME, source)
        monkeypatch.setenv("FASTREV_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.shutdown()


def test_a_set_is_downloaded_once_with_progress_and_its_citation(server, capsys):
    assert list(fr.datasets.load(NAME).items) == list(fr.read(NAME.upper()).items) == ["007"]
    shown = capsys.readouterr()
    assert server.n_requests == 1
    assert shown.out == ""
    assert "He & McAuley" in shown.err
    assert "100%" in shown.err


def without_checksum(file_name):
    """Make the data set a file of this name, with no checksum. The fixture puts it back."""
    url = CATALOGUE[NAME].url.replace("reviews.json.gz", file_name)
    CATALOGUE[NAME] = CATALOGUE[NAME]._replace(url=url, checksum=None)


@pytest.mark.parametrize(
    ("file_name", "reply", "n_tries"),
    [
        (None, Reply(403, BODY, len(BODY)), 1),
        (None, Reply(503, BODY, len(BODY)), 3),
        (None, whole(BODY + BODY), 1),
        ("reviews.json.gz", Reply(200, BODY[:9], len(BODY)), 3),
        ("reviews.json.gz", whole(BODY[:-9]), 3),
        ("reviews.json.gz", whole(PAGE), 1),
        ("ratings.csv", whole(PAGE), 1),
        ("ratings.csv", whole(b'{"error": "busy", "code": 1, "retry": 2}\n'), 1),
        ("ratings.csv", whole(b""), 3),
        ("ratings.csv", whole(TABLE[:-4]), 3),
        ("ratings.csv", Reply(200, TABLE[: len(TABLE) // 2], None), 3),
    ],
)
def test_a_failed_download_keeps_nothing_and_says_where_to_put_the_file(
    server, tmp_path, file_name, reply, n_tries
):
    if file_name:
        without_checksum(file_name)
    server.replies = [reply]
    place = tmp_path / "amazon2014" / (file_name or "reviews.json.gz")
    advice = f"{CATALOGUE[NAME].url} and put it at {place}"
    with pytest.raises(fr.DataError, match=re.escape(advice)):
        fr.datasets.load(NAME)
    assert not list(place.parent.iterdir())
    place.write_bytes(TABLE if place.suffix == ".csv" else BODY)
    assert set(fr.datasets.load(NAME).items) == {"007"}
    assert server.n_requests == n_tries


def test_a_temporary_failure_is_tried_again(server):
    without_checksum("ratings.csv")
    server.replies = [Reply(503, b"", 0), Reply(200, TABLE[:5], len(TABLE)), whole(TABLE)]
    assert len(fr.datasets.load(NAME)) == 2


@pytest.mark.parametrize("content", [PAGE, b"", TABLE[:-4]])
def test_a_bad_file_in_the_cache_is_fetched_again(server, tmp_path, content):
    without_checksum("ratings.csv")
    (tmp_path / "amazon2014").mkdir()
    (tmp_path / "amazon2014" / "ratings.csv").write_bytes(content)
    server.replies = [whole(TABLE)]
    assert fr.datasets.fetch(NAME).read_bytes() == TABLE


def test_offline_the_error_gives_the_address(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(fr.DataError, match=r"Get it from http://127\.0\.0\.1"):
        fr.read(NAME)


def test_the_catalogue_has_the_papers_sets_and_a_slip_gets_a_hint():
    for category in [
        "clothing_shoes_and_jewelry",
        "toys_and_games",
        "video_games",
        "pet_supplies",
        "baby",
        "amazon_instant_video",
    ]:
        assert {f"amazon2014/{category}", f"amazon2014/{category}_5"} < set(fr.datasets.names())
    assert sum(bool(source.checksum) for source in CATALOGUE.values()) == len(CHECKSUMS) == 96
    assert all(source.url.startswith("https://") for source in CATALOGUE.values())
    with pytest.raises(fr.DataError, match="nearest are: amazon2014/baby_5"):
        fr.read("amazon2014/baby5")
