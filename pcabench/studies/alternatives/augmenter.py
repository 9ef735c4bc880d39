"""Add augmented copies of the training texts to the rows of a comparison."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np

from pcabench.data.dataset import Dataset
from pcabench.errors import InputError
from pcabench.methods.finetuning.augmentation import Augmentation, Copies, drawn, make_copies
from pcabench.methods.finetuning.filters import Keywords
from pcabench.methods.finetuning.options import Examples
from pcabench.runtime.arrays import HostArray
from pcabench.studies.alternatives.model_cache import ModelCache
from pcabench.studies.alternatives.rows import Rows


@dataclass(frozen=True)
class Augmented:
    seconds: float
    copies: Copies
    originals: tuple[str, ...]
    """The text that each copy was made from, for whoever reads the stored record."""


def examples(data: Dataset, rows: HostArray) -> Examples:
    assert data.texts is not None
    assert data.codes is not None
    return Examples(data.texts[rows], data.codes[rows])


class Augmenter:
    def __init__(self, rows: Rows, cache: ModelCache, seed: int) -> None:
        self._rows, self._cache, self._seed = rows, cache, seed
        self._made: dict[Augmentation, Augmented] = {}
        # In a user's own split, a training row can be a held-out row again, or of its group.
        training, held = rows.final[0], np.union1d(rows.folds[0][1], rows.final[1])
        self._sources = training[~np.isin(rows.units[training], rows.units[held])]
        self._training = examples(rows.data, self._sources)

    def name(self, how: Augmentation) -> str:
        models = {key: self._cache.files(source) for key, source in how.models.items()}
        return self._cache.name(f"copies-{how.kind}", {**asdict(how), **models})

    def stored(self, how: Augmentation) -> Augmented | None:
        return self._cache.find(self.name(how), Augmented)

    def estimate(self, how: Augmentation) -> float:
        if not len(self._sources):
            raise InputError(
                "Each training row has a copy among the held-out rows, so none is used."
            )
        chosen = drawn(self._training.codes, how.amount, np.random.default_rng(self._seed))
        return how.rewriter(Keywords(self._training)).seconds(self._training.texts[chosen])

    def made(self, how: Augmentation, say: Callable[[str], None]) -> Augmented:
        """Loading the models is not timed."""
        if (found := self._made.get(how) or self.stored(how)) is None:
            known = np.asarray(self._rows.data.texts)
            rewriter = how.rewriter(keywords := Keywords(self._training))
            began = time.perf_counter()
            copies = make_copies(
                rewriter, self._training, keywords, how.amount, known, self._seed, say
            )
            originals = tuple(self._training.texts[list(copies.sources)])
            found = Augmented(time.perf_counter() - began, copies, originals)
            self._cache.put(self.name(how), found)
        self._made[how] = found
        return found

    def rows_with(self, made: list[Augmented]) -> Rows:
        """The copies come last, so every other row keeps its number."""
        rows, data = self._rows, self._rows.data
        assert data.texts is not None
        assert data.y is not None
        sources = self._sources[[at for part in made for at in part.copies.sources]]
        texts = np.array([*data.texts, *(text for p in made for text in p.copies.texts)], object)
        origin = np.concatenate([np.arange(len(data.texts)), sources])
        augmented = Dataset(np.empty((len(texts), 0), np.float32), data.y[origin], texts=texts)
        training = np.concatenate([rows.final[0], np.arange(len(data.texts), len(texts))])
        folds, final = [(training, rows.folds[0][1])], (training, rows.final[1])
        return replace(rows, data=augmented, folds=folds, final=final, units=rows.units[origin])
