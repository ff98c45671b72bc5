"""The seven neural models: what they learn, their devices, word vectors and attributes."""

import copy
import functools
import gzip
import io
import zipfile

import numpy as np
import pytest
from helpers import mse, rebuilt, run_python
from quick_models import quick
from real_data import real_set

import fastrev as fr
from fastrev.core.registry import MODELS
from fastrev.data.text.stop_words import is_stop_word
from fastrev.data.text.vector_files import read_vectors

torch = pytest.importorskip("torch")

from plain_path import plain_path  # noqa: E402

from fastrev.models.neural.engine import word_vectors  # noqa: E402
from fastrev.models.neural.engine.runtime import resolve_device  # noqa: E402
from fastrev.models.neural.layers import TextCNN  # noqa: E402
from fastrev.models.neural.layers.embeddings import IdEmbedding  # noqa: E402

TEXT_MODELS = ["deepconn", "deepconn++", "transnets", "transnets++", "narre", "mpcn"]
NEURAL = ["neumf", *TEXT_MODELS]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@functools.cache
def planted(shuffled):
    train, *held_out = fr.synthetic_reviews(8000, 700, 700, words_per_review=25).split()
    return train.shuffle_texts() if shuffled else train, *held_out


def text_error(name, device, shuffled):
    train, validation, test = planted(shuffled)
    # So few rows give few steps, which a low dropout and more epochs make up for.
    brisk = {} if name == "narre" else {"dropout": 0.1, "epochs": 15, "patience": None}
    brisk |= {"epochs": 8, "learning_rate": 0.003} if name == "mpcn" else {}
    brisk |= {"n_factors": 20, "l2": 1e-3} if name == "transnets++" else {}
    return mse(MODELS[name](device=device, **brisk).fit(train, validation=validation), test)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("name", TEXT_MODELS)
def test_each_model_learns_the_planted_text_signal(name, device):
    assert text_error(name, device, shuffled=False) < 0.975 * text_error(
        name, device, shuffled=True
    )


@pytest.fixture
def _biases_ignore_rounding(monkeypatch):
    """Centring cancels the bias of a filter that fires on every text, so its gradient is zero.

    What is computed is rounding error, which Adam scales up to whole steps of either sign.
    """
    build = TextCNN.__init__

    def build_with_hook(self, *arguments):
        build(self, *arguments)
        self.bias.register_hook(lambda gradient: gradient * (gradient.abs() > 1e-6))

    monkeypatch.setattr(TextCNN, "__init__", build_with_hook)


@pytest.mark.usefixtures("_biases_ignore_rounding")
@pytest.mark.parametrize("name", TEXT_MODELS)
def test_the_gpus_path_trains_to_the_same_model_as_the_kernel(name, small):
    settings = {"epochs": 1, "device": "cpu", "train_word_vectors": True, "batch_size": 400}
    settings |= {"review_length" if name in ("narre", "mpcn") else "document_length": 60}
    expected = quick(name, **settings).fit(small[0]).predict(small[2])
    with plain_path(kernels_dropout=True):
        found = quick(name, **settings).fit(small[0]).predict(small[2])
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("name", TEXT_MODELS)
def test_prediction_has_no_noise_and_ignores_padding_and_batches(name, small, monkeypatch):
    model = quick(name, epochs=1, device="cpu").fit(small[0])
    test = small[2][:30]
    expected = model.predict(test)
    weights = model.fitted_.weights
    weights.encodings = None
    np.testing.assert_array_equal(model.predict(test), expected)
    monkeypatch.setattr(weights.network, "ids_per_call", lambda corpora: 7)
    weights.encodings = None
    with plain_path():
        one_by_one = [model.predict(test[n])[0] for n in range(30)]
    np.testing.assert_allclose(one_by_one, expected, atol=1e-5)


def test_prediction_encodes_each_user_and_item_once(small):
    model = quick("deepconn", epochs=1).fit(small[0])
    network = model.fitted_.weights.network
    rows = []
    for tower in network.user_tower, network.item_tower:
        tower.register_forward_hook(lambda _, __, output: rows.append(len(output)))
    model.predict(small[0])
    model.predict(small[2])
    assert sum(rows) == small[0].n_users + small[0].n_items + 2  # and one unknown id a side


@needs_gpu
@pytest.mark.parametrize("name", NEURAL)
@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("auto", "cpu")])
def test_a_model_trained_on_one_device_predicts_on_another(name, first, second, small):
    model = quick(name, device=first).fit(small[0])
    expected = model.predict(small[2])
    weights = model.fitted_.weights
    assert weights.device.type != second
    model.device = second
    weights.encodings = None
    np.testing.assert_allclose(model.predict(small[2]), expected, atol=1e-4)
    tensors = [*weights.encodings, *(corpus.tokens for corpus in weights.corpora)]
    assert all(tensor.device.type == second for tensor in tensors)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in NEURAL),
        ("narre", {"standardize": False}),
        ("mpcn", {"n_pointers": 3}),
    ],
)
def test_a_networks_file_entries_are_all_of_its_state(name, settings):
    word_table = None if name == "neumf" else torch.zeros(5, 4)
    network = MODELS[name](**settings).build_network(3, 2, word_table)
    listed = [x.weight if isinstance(x, IdEmbedding) else x for x in network.stored().values()]
    state = network.state_dict(keep_vars=True)
    state.pop("words.weight", None)
    assert sorted(map(id, listed)) == sorted(map(id, state.values()))


@pytest.fixture(params=NEURAL, scope="module")
def in_three_states(request, small, tmp_path_factory):
    """A model as it is fitted, after a fold-in, and loaded from a file after that."""
    model = quick(request.param, clip=False, epochs=1, device="cpu").fit(small[0])
    rows = small[1]
    grown = copy.copy(model).fold_in(rebuilt(rows, users="new " + rows.users))
    path = tmp_path_factory.mktemp("neural") / "model"
    grown.save(path)
    return model, grown, fr.load(path)


def test_the_encodings_and_the_biases_give_the_predictions(in_three_states, small):
    for model in in_three_states:
        if isinstance(model, fr.MPCN):  # it rates reviews, of which the encodings are the means
            weights = model.fitted_.weights
            first, end = weights.corpora[0].first_review[7:9]
            of_reviews = weights.encoded()[0][first:end].numpy()
            np.testing.assert_allclose(model.user_encodings_[7], of_reviews.mean(0), atol=1e-6)
            assert model.user_encodings_.shape == (len(model.user_ids_), model.n_factors)
            continue
        n_pairs = len(model.user_ids_)
        items = np.arange(n_pairs) % len(model.item_ids_)
        encodings = model.user_encodings_, model.item_encodings_[items]
        scores = model.network_.rate(*map(torch.from_numpy, encodings)).detach().numpy()
        expected = small[0].ratings.mean() + small[0].ratings.std() * scores
        if isinstance(model, fr.NeuMF | fr.DeepCoNNPlus | fr.NARRE):
            expected += model.user_biases_ + model.item_biases_[items]
        else:
            assert not hasattr(model, "user_biases_")
        pairs = list(zip(model.user_ids_, model.item_ids_[items], strict=True))
        np.testing.assert_allclose(model.predict(pairs), expected, atol=1e-5)


def test_learned_attributes_are_copies(in_three_states):
    for model in in_three_states:
        for name in "user_encodings_", "item_biases_", "word_vectors_", "vocabulary_":
            if hasattr(model, name):
                before = getattr(model, name).copy()
                getattr(model, name)[:] = 7
                np.testing.assert_array_equal(getattr(model, name), before)
        assert hasattr(model, "vocabulary_") == hasattr(model, "word_vectors_") == model.needs_text


def test_word_vectors_are_in_the_order_of_the_vocabulary(small, tmp_path):
    (tmp_path / "vectors").write_text("tone 1 0\nbass -1 0\n")
    model = quick("narre", epochs=1, word_vectors=tmp_path / "vectors").fit(small[0])
    signs = dict(zip(model.vocabulary_, np.sign(model.word_vectors_[:, 0]), strict=True))
    assert {word: sign for word, sign in signs.items() if sign} == {"tone": 1, "bass": -1}


def test_no_phrase_of_an_explanation_is_only_stop_words(small):
    model = quick("deepconn", epochs=1, vocabulary_size=60).fit(small[0])
    for pair in zip(small[2].users[:10], small[2].items[:10], strict=True):
        evidence = model.explain(*pair).evidence
        assert len(evidence) == 10
        for phrase in evidence:
            assert not is_stop_word(np.array(phrase.text.replace("?", "").split())).all()


def test_importing_fastrev_and_reading_its_help_import_no_torch():
    code = """
import pydoc, sys, fastrev as fr
assert "n_reviews" in pydoc.render_doc(fr.NARRE) and pydoc.render_doc(fr.TorchModel)
print("torch" in sys.modules)
"""
    assert run_python(code).strip() == "False"


def test_torchs_own_state_is_left_as_it_was(small):
    torch.set_num_threads(2)
    state = torch.get_rng_state()
    with torch.no_grad():
        quick("narre").fit(small[0], validation=small[1])
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize("name", NEURAL)
def test_divergence_is_an_error(name, small):
    with pytest.raises(fr.DivergenceError, match="learning_rate"):
        quick(name, learning_rate=1e4).fit(small[0])


def test_word2vec_is_trained_once_a_split_and_repeats_by_seed(small, monkeypatch):
    calls = []
    train_vectors = word_vectors._word2vec
    monkeypatch.setattr(word_vectors, "_word2vec", lambda *a: calls.append(1) or train_vectors(*a))
    train = rebuilt(small[0])
    tables = [
        model.fit(rows).word_vectors_
        for model, rows in [
            (quick("deepconn"), train),
            (quick("deepconn", train_word_vectors=True), train),
            (quick("narre"), train),
            (quick("narre"), rebuilt(train)),
            (quick("narre", random_state=1), train),
        ]
    ]
    assert len(calls) == 3
    assert tables[0].shape[1] == 64
    is_same = [np.array_equal(table, tables[0]) for table in tables]
    assert is_same == [True, False, True, True, False]


def test_vector_files_are_read_in_each_format(tmp_path, small):
    keyed = pytest.importorskip("gensim.models").KeyedVectors(3)
    keyed.add_vectors(
        ["Bass", "other", "bass", "Tone"], np.arange(12, dtype=np.float32).reshape(4, 3)
    )
    keyed.save_word2vec_format(str(tmp_path / "v.txt"))
    keyed.save_word2vec_format(str(tmp_path / "glove.txt"), write_header=False)
    keyed.save_word2vec_format(str(tmp_path / "v.bin"), binary=True)
    (tmp_path / "v.bin.gz").write_bytes(gzip.compress((tmp_path / "v.bin").read_bytes()))
    for path in tmp_path.iterdir():
        assert read_vectors(str(path), ["tone", "absent", "bass"]).tolist() == [
            [9, 10, 11],
            [0, 0, 0],
            [6, 7, 8],
        ]
    model = quick("deepconn", word_vectors=tmp_path / "v.bin").fit(small[0])
    assert model.word_vectors_.shape[1] == 3
    for content, cause in (
        ("zzz 1 2", "none of the"),
        ("tone 1 2\nbass 1", "2 finite"),
        ("", "no width"),
    ):
        (tmp_path / "bad").write_text(content)
        with pytest.raises(fr.DataError, match=cause):
            quick("deepconn", word_vectors=tmp_path / "bad").fit(small[0])


def test_without_torch_the_error_says_how_to_install_it():
    code = """
import sys; sys.modules["torch"] = None
import fastrev as fr
fr.MF().fit(fr.synthetic_reviews(100))
try: fr.NARRE()
except fr.MissingExtraError as error: print(error)
"""
    assert "pip install '.[neural]'" in run_python(code)


@pytest.mark.parametrize("imports", ["torch, fastrev as fr", "fastrev as fr, torch"])
def test_kernels_and_torch_share_a_process_in_either_order(imports):
    fits = "[len(m.fit(r).predict(r)) for m in (fr.Blend(), fr.NeuMF(epochs=1), fr.MF())]"
    code = f"import {imports}; r = fr.synthetic_reviews(400, 40, 40); print({fits})"
    assert run_python(code).strip() == "[400, 400, 400]"


@pytest.mark.parametrize("accelerator", [torch.cuda, torch.backends.mps], ids=["cuda", "mps"])
def test_no_default_takes_a_path_that_has_never_run(accelerator, small, tmp_path, monkeypatch):
    quick("neumf", device="auto").fit(small[0]).save(tmp_path / "model")
    monkeypatch.setattr(accelerator, "is_available", lambda: True)
    for model in [*(MODELS[name]() for name in NEURAL), fr.load(tmp_path / "model")]:
        assert resolve_device(model.device).type == "cpu"


def test_mps_is_used_only_by_name(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [resolve_device(name).type for name in ("auto", "mps")] == ["cpu", "mps"]


def test_without_validation_rows_a_text_network_chooses_its_epoch_and_keeps_every_row(small):
    train = small[0]
    model = quick("deepconn", epochs=4).fit(train)
    assert model.best_epoch_ == 1 + np.argmin([epoch.validation_mse for epoch in model.history_])
    assert model.fitted_.seen.nnz == len(train)
    model.predict(train, unknown="error")
    assert quick("deepconn", patience=None).fit(train).history_[0].validation_mse is None


@pytest.mark.parametrize("name", ["deepconn", "transnets++", "mpcn"])
def test_a_default_fit_on_real_reviews_beats_the_mean(name):
    train, test = real_set("musical_instruments").split(fractions=(0.8, 0.2))
    assert mse(MODELS[name]().fit(train), test) < mse(fr.GlobalMean().fit(train), test)


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("glove.txt", content)
    return buffer.getvalue()


VECTORS = "".join(f"word{n} {n} 0.5\n" for n in range(3000)).encode()
PACKED = gzip.compress(VECTORS, mtime=0)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("v.txt.gz", PACKED[:-30], "cut off or damaged"),
        ("v.txt.gz", PACKED[:10] + b"\xff" * 40 + PACKED[50:], "cut off or damaged"),
        ("glove.zip", zipped(VECTORS), "zip archive"),
        ("cc.en.bin", (793712314).to_bytes(4, "little") + b"\x0c\0\0\0 a b\n", "fastText"),
        ("glove.bin", VECTORS, "begins with its numbers"),
    ],
)
def test_a_file_that_holds_no_vectors_is_called_what_it_is(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(fr.DataError, match=cause):
        read_vectors(str(tmp_path / name), ["word1"])


def test_a_comparison_and_a_study_pass_a_device_to_the_networks_left_on_the_cpu(small):
    options = {"models": [fr.NeuMF(epochs=1), "mf"], "seeds": 1, "device": "auto"}
    assert fr.compare(small[0], **options)["neumf"].settings["device"] == "auto"
    runs = fr.study("hit-rate", small[0].k_core(5), workers=1, **options).runs
    assert [run["settings"].get("device") for run in runs] == [None, "auto", None]
