"""One loop for fine-tuning and distillation. Importing this imports torch."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn import functional

from pcabench.measure.referee.predictions import macro_f1_value
from pcabench.methods.features import pretrained
from pcabench.methods.features.batches import by_length, lengths
from pcabench.methods.finetuning import hardware
from pcabench.methods.finetuning.classifier import TextClassifier
from pcabench.methods.finetuning.options import Distillation, Examples, FineTuning
from pcabench.runtime.arrays import HostArray

_WARM_UP_SHARE = 0.1
# The head starts at random, so it gets a higher learning rate than the pretrained layers.
_HEAD_RATE_MULTIPLIER = 10
# Rows are sorted by their length times a random factor this far from 1, then cut into batches.
_JITTER = 0.1
# A batch with more tokens than this is taken in parts, which bounds the memory.
_PART_TOKENS = 4096


@dataclass(frozen=True, eq=False)
class Trained:
    epoch: int
    """The one whose weights the model now has, counted from 1."""
    scores: tuple[float, ...]
    """Macro-F1 on the validation rows after each epoch."""
    rate: float
    y_pred: HostArray
    """For the validation rows."""


def distillation_loss(
    logits: Any, codes: Any, soft_targets: Any, temperature: float, soft: float
) -> Any:
    """The mean of (1 - soft) cross-entropy + soft T^2 KL(teacher || student), the latter at T.

    The factor T^2 keeps the two gradients in proportion whatever the temperature
    (Hinton, Vinyals and Dean 2015).
    """
    own, wanted = (functional.log_softmax(side / temperature, 1) for side in (logits, soft_targets))
    divergence = functional.kl_div(own, wanted, reduction="batchmean", log_target=True)
    return (1 - soft) * functional.cross_entropy(logits, codes) + soft * temperature**2 * divergence


def batches(sizes: HostArray, batch: int, rng: np.random.Generator) -> list[HostArray]:
    """Every row once. Rows of like length need little padding, yet meet others in each epoch."""
    order = np.argsort(sizes * rng.uniform(1 - _JITTER, 1 + _JITTER, len(sizes)))
    parts = np.array_split(order, math.ceil(len(order) / batch))
    return [parts[at] for at in rng.permutation(len(parts))]


class Learner:
    """AdamW, with a linear warm-up and then a linear decay of the learning rate."""

    def __init__(
        self, net: TextClassifier, rows: Examples, how: FineTuning, soft_targets: HostArray | None
    ) -> None:
        self._net, self._how, self._tokens = net, how, net.tokens(rows.texts)
        self.sizes, self.epochs = lengths(self._tokens), how.epochs_for(len(rows.codes))
        self.rate = how.rate_for(net.model.config.hidden_size)
        self._codes = torch.tensor(rows.codes, dtype=torch.int64, device=pretrained.device())
        self._soft_targets = (
            None if soft_targets is None else torch.tensor(soft_targets, device=pretrained.device())
        )

        # The table of token vectors can be half the model, and a batch reads few of its rows.
        net.model.get_input_embeddings().requires_grad_(False)
        self.weights = [part for part in net.model.parameters() if part.requires_grad]
        body = set(net.model.base_model.parameters())
        groups = [
            {"params": [part for part in self.weights if (part in body) == inside], "lr": rate}
            for inside, rate in ((True, self.rate), (False, _HEAD_RATE_MULTIPLIER * self.rate))
        ]
        self._optimiser = torch.optim.AdamW(groups, fused=True)
        steps = self.epochs * math.ceil(len(rows.codes) / how.batch)
        self._schedule = transformers.get_linear_schedule_with_warmup(
            self._optimiser, int(_WARM_UP_SHARE * steps), steps
        )

    def loss(self, rows: HostArray) -> Any:
        with hardware.autocast():
            logits = self._net.forward(self._tokens, rows)
        if self._soft_targets is None:
            return functional.cross_entropy(logits, self._codes[rows])
        how, soft_targets = self._how, self._soft_targets[rows]
        assert isinstance(how, Distillation)
        return distillation_loss(logits, self._codes[rows], soft_targets, how.temperature, how.soft)

    def step(self, rows: HostArray) -> None:
        self._net.model.train()
        for part in by_length(self.sizes[rows], _PART_TOKENS):
            (self.loss(rows[part]) * len(part) / len(rows)).backward()
        torch.nn.utils.clip_grad_norm_(self.weights, 1.0)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._schedule.step()


@contextmanager
def _training_mode(model: Any, how: FineTuning) -> Iterator[None]:
    """On a CPU the gradient of fused attention in bfloat16 is slower than that of the plain one."""
    for part in model.modules():
        if isinstance(part, torch.nn.Dropout):
            part.p = how.dropout
    usual = model.config._attn_implementation
    with pretrained.silence():
        model.set_attn_implementation("eager" if hardware.on_cpu() else usual)
        yield
        model.set_attn_implementation(usual)


def teacher_logits(teacher: TextClassifier, texts: HostArray) -> HostArray:
    with hardware.autocast():
        return teacher.logits(teacher.tokens(texts))


def train(
    net: TextClassifier,
    training: Examples,
    validation: Examples,
    how: FineTuning,
    seed: int,
    soft_targets: HostArray | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> Trained:
    """Leave `net` with the weights of its best epoch. `soft_targets` holds a teacher's logits."""
    learner, rng = Learner(net, training, how, soft_targets), np.random.default_rng(seed)
    held, classes = net.tokens(validation.texts), net.model.config.num_labels
    scores: list[float] = []
    with hardware.seeded(seed), _training_mode(net.model, how):
        for epoch in range(1, learner.epochs + 1):
            for number, rows in enumerate(parts := batches(learner.sizes, how.batch, rng), 1):
                say(f"epoch {epoch} of {learner.epochs}, batch {number:,} of {len(parts):,}")
                learner.step(rows)
            y_pred = net.logits(held).argmax(axis=1)
            scores.append(macro_f1_value(validation.codes, y_pred, classes))
            if np.argmax(scores) == epoch - 1:
                best_pred, kept = y_pred, [part.detach().clone() for part in learner.weights]
    for part, best in zip(learner.weights, kept, strict=True):
        part.data = best
    return Trained(int(np.argmax(scores)) + 1, tuple(scores), learner.rate, best_pred)


def seconds_a_row(net: TextClassifier, rows: Examples, how: FineTuning) -> float:
    """In one epoch, from a few steps on rows of middling length. They spoil the weights."""
    learner, took = Learner(net, rows, how, None), []
    typical = np.argsort(np.abs(learner.sizes - learner.sizes.mean()))[: how.batch]
    with _training_mode(net.model, how):
        for _ in range(4):
            began = time.perf_counter()
            learner.step(typical)
            hardware.wait()
            took.append(time.perf_counter() - began)
    return min(took) / len(typical)
