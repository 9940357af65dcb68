"""Finding a causal LM, and loading its weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from threading import RLock
from typing import Any, Self

from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import cached_file, find_adapter_config_file

from lightning_rerank.errors import InputError, first_line
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.quantization import keep_trainable, loading_options
from lightning_rerank.settings.model import Quantization
from lightning_rerank.settings.scorer import Head

# Threads take turns to load. transformers swaps its own methods and torch's default dtype while it
# builds a model, and two such swaps at once are never undone. Its lazy imports race too.
LOADING = RLock()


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
            has_adapter = find_adapter_config_file(name, revision=revision)
        if has_adapter:  # transformers would load it, past the checks that ours get.
            raise InputError(f"model.name: {name} holds an adapter. Give it as checkpoint=")
        # A config can name a kernel on the hub, which transformers would download and run.
        config._attn_implementation = config._experts_implementation = None
        return cls(name, revision, config)

    @property
    def context(self) -> int | None:
        return getattr(self.config.get_text_config(), "max_position_embeddings", None)

    @property
    def heads(self) -> list[Head]:
        config = self.config.get_text_config()
        counts = config.num_hidden_layers, getattr(config, "num_attention_heads", 0)
        return [(layer, head) for layer in range(counts[0]) for head in range(counts[1])]

    def load_weights(
        self,
        hardware: Hardware,
        quantization: Quantization | None = None,
        kind: Any = AutoModelForCausalLM,
    ) -> PreTrainedModel:
        """Quantized weights are put on the device. Others stay on the CPU."""
        options = loading_options(quantization, hardware) if quantization else {}
        with _loading(self.name):
            loaded: Any = kind.from_pretrained(
                self.name,
                revision=self.revision,
                config=deepcopy(self.config),
                dtype=hardware.dtype,
                weights_only=True,
                trust_remote_code=False,
                use_kernels=False,  # They come from the hub, and would displace our fused modules.
                output_loading_info=True,
                **options,
            )
        model, report = loaded
        if missing := sorted(report["missing_keys"]):
            whole = "a whole causal LM" if kind is AutoModelForCausalLM else "whole"
            raise InputError(f"{self.name} is not {whole}: it lacks {missing[0]}")
        keep_trainable(model)
        return model


def load_tokenizer(
    name: str, revision: str | None = None, config: PretrainedConfig | None = None
) -> PreTrainedTokenizerBase:
    """An adapter has no `config` of its own, which transformers would go looking for."""
    with _loading(name):
        return AutoTokenizer.from_pretrained(
            name, revision=revision, config=config, trust_remote_code=False
        )


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        with LOADING:
            yield
    except UnpicklingError as error:
        raise InputError(f"The weights of {name} are a pickle of more than tensors") from error
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"Cannot load the model {name} (model.name): {first_line(error)}"
        ) from error
