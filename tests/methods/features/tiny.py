"""Small models with random weights, saved as Hugging Face and sentence-transformers save them."""

import json

import pytest

WORDS = ["profit", "loss", "sales", "rose", "fell", "the", "net", "query", "a", "and"]


def save_model(folder, kind="bert", seed=0, positions=16, words=WORDS, auto="AutoModel", **more):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    vocabulary = {word: n for n, word in enumerate(["[CLS]", "[PAD]", "[SEP]", "[UNK]", *words])}
    core = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    special = {"unk_token": "[UNK]", **({"mask_token": "[MASK]"} if "[MASK]" in words else {})}
    if kind != "gpt2":  # which has no padding token, and adds none around a text
        special |= {"pad_token": "[PAD]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
        ends = [("[CLS]", 0), ("[SEP]", 2)]
        core.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", special_tokens=ends)
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, **special).save_pretrained(folder)

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    if kind == "t5":
        sizes |= {"d_ff": 16, "d_kv": 4}
    else:
        sizes |= {"intermediate_size": 16, "max_position_embeddings": positions}
    sizes |= more
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(vocabulary), pad_token_id=1, bos_token_id=0, eos_token_id=2, **sizes
    )
    torch.manual_seed(seed)
    getattr(transformers, auto).from_config(config).save_pretrained(folder)
    return folder


def add_steps(folder, pooling, *after, own=None, whole=None):
    """Make the model in `folder` one of sentence-transformers."""
    modules = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for number, name in enumerate(["Pooling", *after], 1):
        modules.append({"path": f"{number}_{name}", "type": f"sentence_transformers.models.{name}"})
    files = {
        "modules.json": [{"idx": n, "name": str(n), **m} for n, m in enumerate(modules)],
        "1_Pooling/config.json": {"word_embedding_dimension": 8, **pooling},
        "sentence_bert_config.json": own or {},
        "config_sentence_transformers.json": whole or {},
    }
    for name, settings in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(settings))
    return folder


def token_vectors(folder, text, limit=None):
    """The last layer for one text by itself, with no padding."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    model = AutoModel.from_pretrained(folder)
    model = model.encoder if model.config.is_encoder_decoder else model
    ids = AutoTokenizer.from_pretrained(folder)(text, truncation=bool(limit), max_length=limit)
    with torch.no_grad():
        return model(torch.tensor([ids["input_ids"]])).last_hidden_state[0].numpy()
