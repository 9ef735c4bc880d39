"""The fine-tuning, distillation and augmentation that were asked for, and their one split."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pcabench.data.dataset import Dataset
from pcabench.errors import InputError
from pcabench.extras import need
from pcabench.methods.finetuning.augmentation import Augmentation, augmentations
from pcabench.methods.finetuning.options import Distillation, FineTuning, distillation, fine_tuning
from pcabench.methods.written import changed, joined
from pcabench.studies.alternatives.rows import Rows

type Mix = tuple[Augmentation, ...]
"""Augmentations whose copies are used together."""


@dataclass(frozen=True)
class NeuralPlan:
    """Models and mixes by the names that the results give them."""

    models: dict[str, FineTuning]
    """The fine-tuned one, and then its students."""
    mixes: dict[str, Mix]
    folder: Path | None

    @property
    def teacher(self) -> str | None:
        return next(iter(self.models), None)

    def usual_features(self) -> list[str]:
        """The default baselines: TF-IDF, and the encoder frozen."""
        return ["tfidf", *(how.source for how in list(self.models.values())[:1])]

    def check(self, data: Dataset, folds: int | None) -> None:
        what = "Fine-tuning" if self.models else "Augmentation"
        if data.texts is None:
            raise InputError(
                f"{what} needs texts, and {data.name} has none. Give them with --texts."
            )
        if data.y is None:
            raise InputError(f"{what} needs labels. Give them with --labels.")
        if (folds or 1) > 1:
            raise InputError(f"{what} uses one fold of validation rows, so leave --folds out.")
        if self.folder is not None and self.folder.is_file():
            raise InputError(f"{self.folder} is a file, where a folder should go.")
        for module in ("torch", "transformers"):
            need(module, "models", what)


def neural_plan(
    fine_tune: Any, distil: Any, augment: Any, models: str | os.PathLike[str] | None
) -> NeuralPlan | None:
    students = list(dict.fromkeys(map(distillation, _several(distil, "distil"))))
    mixes = list(dict.fromkeys(map(augmentations, _several(augment, "augment"))))
    teachers = list(map(fine_tuning, _several(fine_tune, "fine_tune")))
    if len(teachers) > 1:
        raise InputError("A run fine-tunes one model. Run again with the same seed for more.")
    if students and not teachers:
        raise InputError("Distillation needs a teacher. Name an encoder with --fine-tune.")
    if not teachers and not mixes:
        if models is not None:
            raise InputError(
                "--models keeps what --fine-tune and --augment make. Give one of them."
            )
        return None
    names = [f"fine-tuned {how.model_name}" for how in teachers] + list(map(_student, students))
    trained = [*teachers, *students]
    in_full = [joined(name, changed(how)) for name, how in zip(names, trained, strict=True)]
    kinds = ["+".join(part.kind for part in mix) for mix in mixes]
    written = ["+".join(part.name for part in mix) for mix in mixes]
    return NeuralPlan(
        dict(zip(_distinct(names, in_full), trained, strict=True)),
        dict(zip(_distinct(kinds, written), mixes, strict=True)),
        None if models is None else Path(models),
    )


def _several(given: Any, what: str) -> list[Any]:
    many = isinstance(given, Iterable) and not isinstance(given, str)
    values = list(given) if many else [given] * (given is not None)
    if any(isinstance(value, bool) or not str(value).strip() for value in values):
        example = {"distil": "2", "augment": "substitution"}.get(what, "a model's name or folder")
        raise InputError(f"{what} takes a value, such as {example}, not {given!r}.")
    return values


def _student(how: Distillation) -> str:
    layers = f"{how.layers} layer{'s' * (how.layers != 1)}"
    return f"distilled to {layers if how.layers else how.model_name}"


def _distinct(short: list[str], long: list[str]) -> list[str]:
    """The short name wherever it is enough. Two folders can end alike, even in full."""
    counts, names = Counter(short), list[str]()
    for brief, full in zip(short, long, strict=True):
        name = brief if counts[brief] == 1 else full
        while name in names:
            name += "'"
        names.append(name)
    return names


def one_split(rows: Rows) -> Rows:
    """A network needs validation rows to its end, so no method's last fit gets to train on them."""
    training, validation = rows.folds[0]
    final = (training, rows.final[1] if rows.tested else validation)
    return replace(rows, folds=rows.folds[:1], final=final)
