"""An encoder with a classification head, and its tokenizer. Importing this imports torch."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import transformers

from pcabench.errors import InputError
from pcabench.methods.features import Texts, pretrained
from pcabench.methods.features.batches import Tokens, by_length, lengths, padded
from pcabench.methods.features.model_folder import blaming, model_folder
from pcabench.runtime.arrays import HostArray


@dataclass(frozen=True, eq=False)
class TextClassifier:
    model: Any
    tokenizer: Any
    limit: int

    @classmethod
    def load(cls, source: str, classes: Sequence[str], max_tokens: int) -> Self:
        """A head that the model does not bring for as many classes starts at random."""
        folder, kind = model_folder(source, ""), transformers.AutoModelForSequenceClassification
        names: dict[str, Any] = {
            "id2label": dict(enumerate(classes)),
            "label2id": {name: code for code, name in enumerate(classes)},
            "problem_type": "single_label_classification",
        }
        with blaming(source):
            model = pretrained.model(folder, kind, new_head=True, **names)
            tokenizer = pretrained.tokenizer(folder)
            if None in (tokenizer.pad_token_id, model.config.pad_token_id):
                raise ValueError("it has no padding token, as an encoder would")
            limit = pretrained.token_limit(model.base_model, tokenizer, max_tokens)
        return cls(model.to(pretrained.device()), tokenizer, limit)

    @property
    def nbytes(self) -> int:
        return sum(weights.nbytes for weights in self.model.parameters())

    def tokens(self, texts: Texts) -> Tokens:
        return self.tokenizer(list(texts), truncation=True, max_length=self.limit)["input_ids"]

    def cut(self, texts: Texts) -> int:
        """How many of the texts are longer than the model reads."""
        tokens = self.tokenizer(list(texts), truncation=True, max_length=self.limit + 1)
        return sum(len(row) > self.limit for row in tokens["input_ids"])

    def forward(self, tokens: Tokens, rows: HostArray) -> Any:
        given = padded(tokens, rows, self.tokenizer.pad_token_id)
        return self.model(**given).logits.float()

    def logits(self, tokens: Tokens) -> HostArray:
        found = np.empty((len(tokens), self.model.config.num_labels), np.float32)
        self.model.eval()
        with torch.no_grad():
            for rows in by_length(lengths(tokens), pretrained.batch_tokens()):
                found[rows] = self.forward(tokens, rows).numpy(force=True)
        if not np.isfinite(found).all():
            raise InputError("The model gave NaN or infinity. Try a lower rate.")
        return found

    def predict(self, texts: Texts) -> HostArray:
        return self.logits(self.tokens(texts)).argmax(axis=1)

    def first_layers(self, count: int, max_tokens: int) -> Self:
        """A copy with the head on the lowest layers, which are the ones that can work alone."""
        depth = self.model.config.num_hidden_layers
        if count >= depth:
            raise InputError(f"A student needs fewer layers than the teacher's {depth}.")
        model = copy.deepcopy(self.model)
        stacks = (part for part in model.modules() if isinstance(part, torch.nn.ModuleList))
        stack = next((stack for stack in stacks if len(stack) == depth), None)
        if stack is None or model.config.is_encoder_decoder:
            raise InputError("This teacher has no plain stack of layers. Name a smaller model.")
        del stack[count:]
        model.config.num_hidden_layers = count
        if kinds := getattr(model.config, "layer_types", None):
            model.config.layer_types = kinds[:count]
        return replace(self, model=model, limit=min(self.limit, max_tokens))

    def save(self, folder: Path) -> None:
        self.tokenizer.model_max_length = self.limit  # so that `truncation=True` cuts as here
        with pretrained.silence():
            self.model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)
