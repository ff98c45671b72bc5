import os
import sys
import types
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

import fastrev as fr
from fastrev.cli import app
from fastrev.errors import DataError, FastrevWarning, MissingExtraError, SettingError
from fastrev.io import embedding

TEXTS = ["good strings", "", "bad amp", "good strings", " \n", "fine \ud83d pick", "Good strings"]


def reviews_of(texts):
    return fr.Reviews.from_arrays(range(len(texts)), ["item"] * len(texts), None, texts)


def vector_of(text):
    return [len(text), zlib.crc32(text.encode(errors="replace")) % 1000] if text.strip() else [0, 0]


class Library:
    """Stands in for sentence-transformers and for the hub's cache, and notes what it is asked."""

    def __init__(self):
        self.loads = []
        self.encoded = []
        self.downloaded = None
        self.on_hub = "revision1"
        self.most_texts = np.inf

    def SentenceTransformer(self, name, **options):
        self.loads.append(options)
        self.downloaded = self.on_hub
        return self

    def try_to_load_from_cache(self, repository, file, cache_dir):
        return self.downloaded and f"snapshots/{self.downloaded}/{file}"

    def encode(self, texts, **_):
        if len(self.encoded) >= self.most_texts:
            raise KeyboardInterrupt
        "".join(texts).encode()  # as a tokenizer must
        self.encoded += texts
        return np.array(list(map(vector_of, texts)), np.float32)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTREV_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(embedding, "_TEXTS_PER_STEP", 2)
    return tmp_path / "cache"


@pytest.fixture
def library(monkeypatch):
    stand_in = Library()
    for name in "sentence_transformers", "huggingface_hub", "transformers.utils.logging":
        module = types.ModuleType(name)
        module.SentenceTransformer = stand_in.SentenceTransformer
        module.try_to_load_from_cache = stand_in.try_to_load_from_cache
        module.is_progress_bar_enabled = lambda: False
        monkeypatch.setitem(sys.modules, name, module)
    return stand_in


def embed(texts, model="tiny", **options):
    """Embeds, and checks every vector."""
    reviews = fr.embed(reviews_of(texts), model, batch_size=1, **options)
    assert reviews.vectors.tolist() == list(map(vector_of, texts))
    return reviews


def test_each_distinct_text_is_encoded_once_and_no_code_is_trusted(library, capsys):
    reviews = embed(TEXTS)
    assert len(library.encoded) == 4
    assert reviews.protocol[-1] == {"step": "embed", "model": "tiny", "width": 2}
    assert library.loads == [
        {"device": "cpu", "trust_remote_code": False, "local_files_only": False}
    ]
    printed = capsys.readouterr()
    assert "4/4" in printed.err
    assert not printed.out
    embed(["more"], progress=False, device="auto")
    assert library.loads[-1]["device"] is None
    assert not capsys.readouterr().err


def test_a_second_run_or_a_subset_loads_no_model_and_a_superset_encodes_only_the_rest(library):
    for texts in TEXTS, TEXTS, TEXTS[:1:-1]:
        embed(texts)
    embed(TEXTS, "sentence-transformers/tiny")
    assert len(library.loads) == 1
    embed(["new", *TEXTS])
    assert library.encoded[4:] == ["new"]


def test_an_interrupted_run_is_taken_up(library):
    library.most_texts = 2
    with pytest.raises(KeyboardInterrupt):
        embed(TEXTS)
    library.most_texts = np.inf
    embed(TEXTS)
    assert len(library.encoded) == 4


def test_vectors_of_two_models_or_revisions_are_never_mixed(library):
    embed(TEXTS)
    embed(TEXTS, "other")
    assert len(library.encoded) == 8
    library.on_hub = "revision2"
    embed(["new", *TEXTS])
    assert len(library.encoded) == 13


def test_a_folder_is_another_model_once_its_files_change(library, tmp_path):
    folder = tmp_path / "tuned"
    folder.mkdir()
    (folder / "weights").write_text("first")
    assert embed(TEXTS, folder).protocol[-1]["model"] == "tuned"
    embed(TEXTS, str(folder))
    assert [options["local_files_only"] for options in library.loads] == [True]
    (folder / "weights").write_text("second")
    embed(TEXTS, folder)
    assert len(library.encoded) == 8


def test_no_damage_to_the_cache_changes_a_vector(library, cache):
    embed(["good strings"])
    [path] = cache.rglob("*.npz")
    whole = path.read_bytes()
    flipped = [
        whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :] for at in range(0, len(whole), 3)
    ]
    for damaged in b"", whole[:-30], *flipped:
        [path] = cache.rglob("*.npz")
        path.write_bytes(damaged)
        embed(["good strings"], progress=False)
        for spare in list(cache.rglob("*.npz"))[1:]:
            spare.unlink()
    assert len(library.loads) > len(flipped) / 2


def test_runs_at_the_same_time_share_the_cache(library):
    texts = [f"text {number}" for number in range(30)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda start: embed(texts[start:], progress=False), [0, 5, 10, 0]))
    library.loads.clear()
    embed(texts)
    assert not library.loads


def test_the_cache_is_private_holds_no_text_and_can_be_left_out(library, cache):
    embed(TEXTS, cache=False)
    assert not cache.exists()
    embed(TEXTS)
    for path in cache.rglob("*"):
        assert os.name == "nt" or not path.stat().st_mode & 0o077
        assert path.is_dir() or b"strings" not in path.read_bytes()


def test_a_cache_that_cannot_be_written_costs_one_warning(library, cache):
    cache.write_text("a file, where a folder should be")
    with pytest.warns(FastrevWarning, match="FASTREV_CACHE") as caught:
        embed(TEXTS)
    assert [warning.filename for warning in caught] == [__file__]


def test_mistakes_are_refused_before_anything_is_loaded(library, tmp_path):
    for model in None, "", library, "./absent", tmp_path / "absent", __file__:
        with pytest.raises(SettingError, match="folder"):
            fr.embed(reviews_of(TEXTS), model)
    for reviews in reviews_of(["", " "]), fr.Reviews.from_arrays([1], [1]), TEXTS:
        with pytest.raises(DataError, match=r"no text to embed|takes Reviews"):
            fr.embed(reviews, "tiny")
    assert embedding.embed_if_asked(reviews_of(TEXTS), None).vectors is None
    assert not library.loads


@pytest.mark.parametrize("stage", ["SentenceTransformer", "encode"])
def test_a_full_gpu_gives_a_remedy(library, stage, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GiB)")

    owner = library if stage == "encode" else sys.modules["sentence_transformers"]
    monkeypatch.setattr(owner, stage, fail)
    with pytest.raises(fr.NotEnoughMemoryError, match=r"GPU ran out of memory.*out the device"):
        embed(TEXTS)


def test_the_missing_extra_is_named(library, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(MissingExtraError, match=r"fastrev\[embeddings\]"):
        embed(TEXTS)


def test_the_real_minilm_gives_its_own_vectors_and_is_not_loaded_twice(monkeypatch, capsys):
    library = pytest.importorskip("sentence_transformers")
    try:
        model = library.SentenceTransformer("all-MiniLM-L6-v2", device="cpu")
    except OSError as error:
        pytest.skip(f"The model cannot be downloaded: {error}")
    texts = ["These strings sound great.", "", "The amplifier broke.", "The strings sound lovely."]
    capsys.readouterr()
    vectors = fr.embed(reviews_of(texts), "all-MiniLM-L6-v2", progress=False).vectors
    assert "%|" not in capsys.readouterr().err
    expected = model.encode(texts)
    expected[1] = 0
    assert np.allclose(vectors, expected, atol=1e-5)
    assert vectors[0] @ vectors[3] > vectors[0] @ vectors[2] + 0.3

    monkeypatch.delattr(library, "SentenceTransformer")
    again = fr.embed(reviews_of(texts[2:]), "sentence-transformers/all-MiniLM-L6-v2")
    assert np.array_equal(again.vectors, vectors[2:])


@pytest.mark.parametrize(
    "line",
    [
        "compare r.csv --models bias --seeds 1",
        "compare --train r.csv --test bare.csv --models bias",
        "study text r.csv --models bias --seeds 1 --workers 1",
        "train r.csv --model bias --out m.fastrev",
    ],
)
def test_a_command_embeds_the_texts_with_the_encoder_that_is_named(
    line, library, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    train, _, test = fr.synthetic_reviews(300, 30, 20, words_per_review=4).split()
    train.to_frame().to_csv("r.csv", index=False)
    test.to_frame().drop(columns="text").to_csv("bare.csv", index=False)
    widths = []
    fit = fr.Bias.fit

    def watched(model, rows, **options):
        widths.append(rows.vectors.shape[1])
        return fit(model, rows, **options)

    monkeypatch.setattr(fr.Bias, "fit", watched)
    CliRunner().invoke(app, [*line.split(), "--encoder", "tiny"], catch_exceptions=False)
    assert set(widths) == {len(vector_of("any text"))}
