"""Putting a scorer together, for training and inference alike."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from msgspec.structs import replace
from transformers import PreTrainedTokenizerBase

from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.loading import BaseModel, load_tokenizer
from lightning_rerank.model.lora import add_lora
from lightning_rerank.model.saving import RerankerSpec, load_adapter, read_spec, weights_source
from lightning_rerank.prompt.chat import chat_frame
from lightning_rerank.prompt.first import FirstLayout
from lightning_rerank.prompt.generate import GenerateLayout
from lightning_rerank.prompt.layout import Layout
from lightning_rerank.prompt.set import SetLayout
from lightning_rerank.prompt.template import Template
from lightning_rerank.prompt.tokens import TextEncoder
from lightning_rerank.scorers.first import FirstScorer
from lightning_rerank.scorers.generate import GenerateScorer
from lightning_rerank.scorers.scorer import Scorer
from lightning_rerank.scorers.set import SetScorer
from lightning_rerank.settings.data import DEFAULT_PASSAGE_TOKENS
from lightning_rerank.settings.model import ModelSettings
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.settings.scorer import FirstSettings, GenerateSettings, SetSettings

_KINDS: dict[type, tuple[type, type]] = {
    FirstSettings: (FirstLayout, FirstScorer),
    GenerateSettings: (GenerateLayout, GenerateScorer),
    SetSettings: (SetLayout, SetScorer),
}


@dataclass
class Blueprint:
    """A scorer before its weights load. Its layout can already check the data."""

    spec: RerankerSpec
    base: BaseModel
    tokenizer: PreTrainedTokenizerBase
    adapter: Path | None = None

    def __post_init__(self) -> None:
        spec = self.spec
        template = Template(
            TextEncoder(self.tokenizer),
            spec.scorer.prompt,
            spec.chat,
            spec.max_passage_tokens,
            self.base.context,
        )
        layout, _ = _KINDS[type(spec.scorer)]
        self.layout: Layout = layout(template, spec.scorer)

    @classmethod
    def from_settings(cls, settings: RunSettings) -> Self:
        """The model that `checkpoint` names, or else the base model, untrained."""
        if settings.checkpoint:
            saved = cls.from_folder(settings.checkpoint, settings.data.max_passage_tokens)
            saved.spec = replace(saved.spec, quantization=settings.model.quantization)
            return saved
        base = BaseModel.find(settings.model.name, settings.model.revision)
        tokenizer = load_tokenizer(base.name, base.revision)
        spec = RerankerSpec(
            base_model=base.name,
            revision=base.revision,
            quantization=settings.model.quantization,
            scorer=settings.scorer,
            chat=chat_frame(tokenizer, settings.scorer.prompt),
            max_passage_tokens=settings.data.max_passage_tokens or DEFAULT_PASSAGE_TOKENS,
        )
        return cls(spec, base, tokenizer)

    @classmethod
    def from_folder(cls, path: str | Path, max_passage_tokens: int | None = None) -> Self:
        """A run's `model` folder."""
        folder = Path(path).expanduser()
        spec = read_spec(folder)
        spec = replace(spec, max_passage_tokens=max_passage_tokens or spec.max_passage_tokens)
        base = weights_source(folder, spec)
        return cls(spec, base, load_tokenizer(str(folder)), folder if spec.adapter else None)

    def for_inference(
        self,
        device: str | torch.device,
        precision: str | int,
        *,
        fast: bool = True,
        tokens_per_pass: int | None = None,
    ) -> Scorer:
        if precision == "auto" and self.spec.precision == "32-true":
            precision = self.spec.precision  # Validation saw fp32 scores.
        hardware = Hardware.choose(device, precision)
        model: torch.nn.Module = self.base.load_weights(hardware, self.spec.quantization)
        if self.adapter:
            model = load_adapter(model, self.adapter)
        model.requires_grad_(False)
        backbone = Backbone(model, hardware, fast=fast, tokens_per_pass=tokens_per_pass)
        backbone.freeze()
        return self._scorer(backbone)

    def for_training(self, settings: ModelSettings, hardware: Hardware, shards: int = 0) -> Scorer:
        """With `shards`, the weights stay on the CPU for the caller to shard."""
        # Whatever is trained stays in fp32: half precision would round small updates away.
        frozen = bool(self.adapter or settings.lora)
        storage = hardware if frozen else Hardware(hardware.device, "32-true")
        model: Any = self.base.load_weights(storage, self.spec.quantization)
        if self.adapter:
            model = load_adapter(model, self.adapter, trainable=True)
        elif settings.lora:
            model = add_lora(model, settings.lora)
        backbone = Backbone(
            model,
            hardware,
            tokens_per_pass=settings.tokens_per_pass,
            fast=settings.fast,
            neftune_alpha=settings.neftune_alpha,
            checkpointing=settings.activation_checkpointing,
            shards=shards,
        )
        return self._scorer(backbone)

    def _scorer(self, backbone: Backbone) -> Scorer:
        _, scorer = _KINDS[type(self.spec.scorer)]
        return scorer(backbone, self.layout)
