import json
import shutil

import numpy as np
import pytest

from pcabench.errors import InputError
from pcabench.io.load import load
from pcabench.methods.features import text_features
from pcabench.methods.features.model_folder import model_folder
from tests.methods.features.tiny import add_steps, save_model, token_vectors

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")

TEXTS = ["profit rose", "the net loss fell and sales rose", "sales", "a loss " * 20]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("saved"))


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "tiny")


def rows(using, texts=TEXTS):
    return text_features(using).fit([]).transform(texts)


@pytest.mark.parametrize(
    ("kind", "limit"), [("bert", 16), ("roberta", 14), ("gpt2", 16), ("t5", 512)]
)
def test_a_plain_model_gives_the_mean_over_each_texts_own_tokens(tmp_path, kind, limit):
    save_model(tmp_path, kind)
    expected = [token_vectors(tmp_path, text, limit).mean(axis=0) for text in TEXTS]
    encoder = text_features(tmp_path).fit([])
    np.testing.assert_allclose(encoder.transform(TEXTS), expected, atol=1e-5)
    assert encoder.notes(TEXTS) == [f"Texts that were cut at {limit} tokens: 1."] * (limit < 42)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True}, lambda H: H[0]),
        ({"pooling_mode": "lasttoken"}, lambda H: H[-1]),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, lambda H: H.sum(0) / len(H) ** 0.5),
        ({"pooling_mode": "weightedmean"}, lambda H: np.average(H, 0, np.arange(len(H)) + 1)),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda H: np.hstack([H.max(0), H.mean(0)]),
        ),
    ],
)
def test_a_sentence_model_gets_its_own_pooling_length_and_norm(folder, pooling, pool):
    add_steps(folder, pooling, "Normalize", own={"max_seq_length": 6})
    expected = np.array([pool(token_vectors(folder, text, 6)) for text in TEXTS])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(rows(folder), expected, atol=1e-5)


def test_a_prompt_lower_case_and_a_dense_layer(folder):
    prompts = {"prompts": {"q": "query "}, "default_prompt_name": "q"}
    add_steps(
        folder, {"include_prompt": False}, "Dense", own={"do_lower_case": True}, whole=prompts
    )
    (folder / "2_Dense").mkdir()
    (folder / "2_Dense/config.json").write_text('{"activation_function": "torch.nn.Tanh"}')
    weight, bias = torch.linspace(-1, 1, 24).reshape(3, 8), torch.tensor([0.1, 0.2, 0.3])
    layer = {"linear.weight": weight, "linear.bias": bias}
    safetensors.save_file(layer, folder / "2_Dense/model.safetensors")
    mean = token_vectors(folder, "query profit rose")[2:].mean(axis=0)
    expected = np.tanh(weight.numpy() @ mean + bias.numpy())
    np.testing.assert_allclose(rows(folder, ["Profit ROSE"])[0], expected, atol=1e-5)


def test_settings_replace_the_models_own_and_its_name_shows_no_path(folder):
    using = f"{folder}:pooling=cls,max_tokens=4,prompt=query, "
    expected = token_vectors(folder, "query, profit rose", 4)[0]
    np.testing.assert_allclose(rows(using)[0], expected, atol=1e-5)
    assert text_features(using).name == "tiny:pooling=cls,max_tokens=4,prompt=query, "


def test_a_batch_that_does_not_fit_is_halved(folder, monkeypatch):
    encoder = text_features(folder).fit([])
    expected, whole = encoder.transform(TEXTS), encoder._rows

    def small_device(tokens, batch):
        if len(batch) * len(tokens[batch[0]]) > 18:
            raise torch.OutOfMemoryError
        return whole(tokens, batch)

    monkeypatch.setattr(encoder, "_rows", small_device)
    np.testing.assert_allclose(encoder.transform(TEXTS), expected, atol=1e-5)


def test_other_weights_in_the_same_folder_are_noticed(folder):
    features = text_features(folder)
    state = features.fit([]).state()
    assert features.restore(state).dims == 8
    save_model(folder, seed=1)
    with pytest.raises(InputError, match="not those that these features were made with"):
        features.restore(state)


def test_a_stored_model_is_fetched_at_its_own_commit(tmp_path, monkeypatch):
    commits = {name: save_model(tmp_path / name, seed=seed) for seed, name in enumerate("ab")}
    features = text_features("some/model")

    def publish(newest):
        def download(name, revision, **_):
            return commits[revision or newest]

        monkeypatch.setattr("huggingface_hub.snapshot_download", download)

    publish("a")
    before = features.fit([])
    publish("b")
    assert not np.allclose(features.fit([]).transform(TEXTS), before.transform(TEXTS))
    again = features.restore(before.state())
    np.testing.assert_array_equal(again.transform(TEXTS), before.transform(TEXTS))


def only_a_pickle(folder):
    torch.save(safetensors.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def own_code(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "own.M"}}))


def half_the_weights(folder):
    weights = safetensors.load_file(folder / "model.safetensors")
    kept = {key: value.clone() for key, value in weights.items() if "attention" not in key}
    safetensors.save_file(kept, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (only_a_pickle, "is a pickle"),
        (own_code, "code of its own"),
        (half_the_weights, "left random"),
        (lambda folder: add_steps(folder, {}, "LSTM"), "its steps are .* LSTM"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "cannot be used"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "tokenizer"),
        (lambda folder: (folder / "config.json").unlink(), "not a Hugging Face model"),
        (shutil.rmtree, "is not there"),
    ],
)
def test_a_model_that_cannot_be_run_safely_and_rightly_is_refused(folder, spoil, cause):
    spoil(folder)
    with pytest.raises(InputError, match=cause):
        rows(folder)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("model", "vectors", "texts"),
    [
        (
            "google-bert/bert-base-uncased",
            "phrasebank/bert.npy",
            "phrasebank/Sentences_50Agree.txt",
        ),
        ("sentence-transformers/all-MiniLM-L6-v2", *["banking77/minilm.parquet"] * 2),
    ],
)
def test_published_models_give_the_known_vectors(real_data, model, vectors, texts, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    # Its HTTP client overflows if the environment asks it to wait for years.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 300)
    if model.startswith("google") and not hub.try_to_load_from_cache(model, "model.safetensors"):
        pytest.skip(f"{model} is large, and has not been downloaded")
    try:
        model_folder(model)
    except InputError as error:
        pytest.skip(str(error))
    expected, texts = np.asarray(load(real_data / vectors).X), load(real_data / texts).texts
    some = slice(None, None, len(texts) // 24)
    np.testing.assert_allclose(rows(model, texts[some]), expected[some], atol=2e-5)
