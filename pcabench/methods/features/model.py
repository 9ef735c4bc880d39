"""A Hugging Face model, by name or folder."""

from dataclasses import dataclass, replace

from pcabench.data.text_step import REVISION
from pcabench.errors import InputError
from pcabench.extras import need
from pcabench.methods.features import model_folder as files
from pcabench.methods.features.protocol import Encoder, Features, State, Texts, check_same


@dataclass(frozen=True)
class Model(Features):
    """Each setting replaces the model's own."""

    pooling: str = ""
    max_tokens: int = 0
    prompt: str = ""
    """Put before each text."""

    learns = False

    def __post_init__(self) -> None:
        if self.pooling not in ("", *files.POOLINGS):
            raise InputError(f"pooling must be {', '.join(files.POOLINGS)}, not {self.pooling!r}.")

    def _without_path(self) -> str:
        return files.without_path(self.source)

    def fit(self, texts: Texts, seed: int = 0) -> Encoder:
        for module in ("torch", "transformers"):
            need(module, "models", f"{self.source}, taken for a Hugging Face model,")
        from pcabench.methods.features.network import SentenceEncoder

        folder = files.model_folder(self.source)
        with files.blaming(self.source):
            config = files.read_config(folder)
            config = replace(
                config,
                pooling=(self.pooling,) if self.pooling else config.pooling,
                revision="" if files.is_folder(self.source) else folder.name,
                max_tokens=self.max_tokens or config.max_tokens,
                prompt=self.prompt or config.prompt,
            )
            return SentenceEncoder(config, files.fingerprint(folder))

    def restore(self, state: State) -> Encoder:
        """A model's name comes to mean other files, so its commit is asked for."""
        pinned, revision = self, bytes(state.get(REVISION, b"")).decode()
        if revision and not files.is_folder(self.source):
            pinned = replace(self, source=f"{self.source.partition('@')[0]}@{revision}")
        return check_same(state, pinned.fit([]), self)
