"""Finding a causal LM, and loading its weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from threading import RLock
from typing import Any, Self

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES
from transformers.utils import cached_file, find_adapter_config_file

from lightning_rerank.errors import InputError, first_line
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.quantization import keep_trainable, loading_options, warn_of_experts
from lightning_rerank.settings.run import Head, Quantization

# Threads take turns to load. transformers swaps its own methods and torch's default dtype while it
# builds a model, and two such swaps at once are never undone. Its lazy imports race too.
LOADING = RLock()

_OVERFLOW_IN_FP16 = {"gemma2", "gemma3_text", "gemma3n_text", "glm4"}
_ENCODERS = {*MODEL_FOR_MASKED_LM_MAPPING_NAMES, "bert-generation", "xlnet"}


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
            raise InputError(
                f"model.name: {name} holds an adapter. "
                "Give it as checkpoint=, or in Python with no scorer="
            )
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

    @property
    def auto_class(self) -> Any:
        """transformers lists Mistral's language models with a vision tower under images only."""
        with_images = self.config.model_type == "mistral3"
        return AutoModelForImageTextToText if with_images else AutoModelForCausalLM

    def check_causal(self) -> None:
        """AutoModelForCausalLM also loads models whose tokens see the answer and the padding."""
        if _sees_ahead(self.config):
            raise InputError(
                f"{self.name} is a masked LM or another encoder ({self.config.model_type}), and a "
                "reranker needs a causal LM such as Llama or Qwen: choose another model.name. "
                "A cross-encoder can label lists instead, with `prepare --teacher`."
            )

    def choose_hardware(self, device: str | torch.device, precision: str | int) -> Hardware:
        """Where `auto` would mean fp16, a model that overflows it gets fp32."""
        hardware = Hardware.choose(device, precision)
        overflows = self.config.get_text_config().model_type in _OVERFLOW_IN_FP16
        if overflows and precision == "auto" and hardware.dtype == torch.float16:
            return Hardware(hardware.device, "32-true")
        return hardware

    def load_weights(
        self, hardware: Hardware, quantization: Quantization | None = None, kind: Any = None
    ) -> PreTrainedModel:
        """As a causal LM, unless `kind` is another of transformers' auto classes.

        Quantized weights are put on the device. Others stay on the CPU.
        """
        options = loading_options(quantization, hardware) if quantization else {}
        with _loading(self.name):
            loaded: Any = (kind or self.auto_class).from_pretrained(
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
            whole = "whole" if kind else "a whole causal LM"
            raise InputError(f"{self.name} is not {whole}: it lacks {missing[0]}")
        keep_trainable(model)
        if quantization:
            warn_of_experts(model)
        return model


def _sees_ahead(config: PretrainedConfig) -> bool:
    text = config.get_text_config()
    is_decoder = getattr(text, "is_decoder", False) or getattr(text, "causal", False)
    return (
        config.is_encoder_decoder
        or (text.model_type in _ENCODERS and not is_decoder)
        or getattr(text, "use_bidirectional_attention", None) in (True, "all")
        or not getattr(text, "is_causal", True)
    )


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
    except (ImportError, OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"Cannot load the model {name} (model.name): {first_line(error)}"
        ) from error
