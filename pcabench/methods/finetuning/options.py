"""What to train, as `--fine-tune` and `--distil` write it. Nothing is loaded here."""

import math
from dataclasses import dataclass

from pcabench.errors import InputError
from pcabench.methods.features.model_folder import without_path
from pcabench.methods.written import parsed, split_settings
from pcabench.runtime.arrays import HostArray

_MOST_EPOCHS = 1000
# A small set needs more passes than the usual few, to get a useful number of updates.
_LEAST_STEPS, _MOST_CHOSEN_EPOCHS = 250, 20


@dataclass(frozen=True, eq=False)
class Examples:
    texts: HostArray
    codes: HostArray


@dataclass(frozen=True)
class FineTuning:
    """A setting that is 0 is chosen from the model and the number of rows."""

    source: str
    epochs: int = 0
    rate: float = 0.0
    batch: int = 32
    dropout: float = 0.1
    max_tokens: int = 256

    _usual_epochs = 3
    _rate_multiplier = 1.0

    def __post_init__(self) -> None:
        if self.epochs > _MOST_EPOCHS:
            raise InputError(f"epochs can be at most {_MOST_EPOCHS:,}, not {self.epochs:,}.")
        if self.rate >= 1:
            raise InputError(f"rate is a learning rate such as 5e-5, not {self.rate:g}.")
        if self.dropout >= 1:
            raise InputError(f"dropout is a share below 1, not {self.dropout:g}.")

    @property
    def model_name(self) -> str:
        return without_path(self.source).rpartition("/")[2]

    def epochs_for(self, rows: int) -> int:
        enough = math.ceil(_LEAST_STEPS / math.ceil(rows / self.batch))
        return self.epochs or min(max(enough, self._usual_epochs), _MOST_CHOSEN_EPOCHS)

    def rate_for(self, width: int) -> float:
        """Wider models need smaller steps: 1e-4 at 384, 3.5e-5 at 768 and 2.3e-5 at 1,024."""
        return self.rate or float(
            f"{self._rate_multiplier * 1e-4 * (384 / max(width, 128)) ** 1.5:.2g}"
        )


@dataclass(frozen=True)
class Distillation(FineTuning):
    """The source is a number of the teacher's layers, or another model."""

    dropout: float = 0.0
    temperature: float = 2.0
    soft: float = 0.5
    """The weight of the teacher's answers in the loss. The labels have the rest."""

    _usual_epochs = 4
    _rate_multiplier = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.01 <= self.temperature <= 100:
            raise InputError(f"temperature must be from 0.01 to 100, not {self.temperature:g}.")
        if self.soft > 1:
            raise InputError(f"soft is a share from 0 to 1, not {self.soft:g}.")
        if self.layers is not None and self.layers < 1:
            raise InputError(f"A student needs at least one layer, not {self.layers}.")

    @property
    def layers(self) -> int | None:
        return int(self.source) if self.source.removeprefix("-").isdecimal() else None


def fine_tuning(written: object) -> FineTuning:
    source, settings = split_settings(str(written))
    return FineTuning(source, **parsed(settings, FineTuning, "Fine-tuning"))


def distillation(written: object) -> Distillation:
    source, settings = split_settings(str(written))
    return Distillation(source, **parsed(settings, Distillation, "Distillation"))
