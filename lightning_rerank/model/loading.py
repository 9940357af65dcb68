"""Finding a causal LM, loading its weights, and adding LoRA."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import cached_file

from lightning_rerank.errors import InputError


@dataclass(frozen=True)
class BaseModel:
    """A model whose weights have not been loaded: a folder, or a hub name pinned to a commit."""

    name: str
    revision: str | None
    config: PretrainedConfig

    @classmethod
    def find(cls, name: str, revision: str | None = None) -> Self:
        folder = Path(name).expanduser()
        with _loading(name):
            if folder.is_dir():
                name, revision = str(folder.resolve()), None
            else:
                # The cache keeps each commit's files in a folder of that name.
                revision = Path(
                    str(cached_file(name, "config.json", revision=revision))
                ).parent.name
            config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
        return cls(name, revision, config)

    @property
    def context(self) -> int | None:
        return getattr(self.config.get_text_config(), "max_position_embeddings", None)

    def load_weights(self, dtype: torch.dtype) -> PreTrainedModel:
        with _loading(self.name):
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                self.name,
                revision=self.revision,
                dtype=dtype,
                trust_remote_code=False,
                use_kernels=False,  # They come from the hub, and would displace our fused modules.
                output_loading_info=True,
            )
        model, report = loaded
        if missing := sorted(report["missing_keys"]):
            raise InputError(f"{self.name} is not a whole causal LM: it lacks {missing[0]}")
        return model


def load_tokenizer(name: str, revision: str | None = None) -> PreTrainedTokenizerBase:
    with _loading(name):
        return AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"Cannot load the model {name} (model.name): {reason}") from error
