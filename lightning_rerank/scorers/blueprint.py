"""Putting a scorer together, for training and inference alike."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from msgspec.structs import replace
from transformers import PreTrainedTokenizerBase

from lightning_rerank.model.adapter import load_adapter
from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.folder import ModelFolder
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.loading import BaseModel, load_tokenizer
from lightning_rerank.model.lora import add_lora
from lightning_rerank.model.probing import check_heads, keep_layers
from lightning_rerank.model.saving import RerankerSpec
from lightning_rerank.prompt.attention import AttentionLayout
from lightning_rerank.prompt.chat import chat_frame
from lightning_rerank.prompt.first import FirstLayout
from lightning_rerank.prompt.generate import GenerateLayout
from lightning_rerank.prompt.layout import Layout
from lightning_rerank.prompt.rank_llm import read_template
from lightning_rerank.prompt.set import SetLayout
from lightning_rerank.prompt.template import Template
from lightning_rerank.prompt.tokens import TextEncoder
from lightning_rerank.scorers.attention import AttentionScorer
from lightning_rerank.scorers.first import FirstScorer
from lightning_rerank.scorers.generate import GenerateScorer
from lightning_rerank.scorers.scorer import Scorer
from lightning_rerank.scorers.set import SetScorer
from lightning_rerank.settings.data import DEFAULT_PASSAGE_TOKENS
from lightning_rerank.settings.model import ModelSettings, Quantization
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.settings.scorer import (
    AttentionSettings,
    FirstSettings,
    GenerateSettings,
    Head,
    ScorerSettings,
    SetSettings,
)

_KINDS: dict[type, tuple[type, type]] = {
    AttentionSettings: (AttentionLayout, AttentionScorer),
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
        if isinstance(spec.scorer, AttentionSettings):
            check_heads(self.base, self._heads)

    @classmethod
    def from_settings(cls, settings: RunSettings) -> Self:
        """The model that `checkpoint` names, or else the base model, untrained."""
        if settings.checkpoint:
            saved = cls.from_folder(settings.checkpoint, settings.data.max_passage_tokens)
            saved.spec = replace(saved.spec, quantization=settings.model.quantization)
            return saved
        model, limit = settings.model, settings.data.max_passage_tokens
        scorer = settings.scorer
        if isinstance(scorer, FirstSettings) and scorer.template:
            wording = read_template(scorer.template, "first")
            scorer = replace(wording, learn_bracket=scorer.learn_bracket)
        elif isinstance(scorer, GenerateSettings) and scorer.template:
            scorer = read_template(scorer.template, "generate")
        base = BaseModel.find(model.name, model.revision)
        return cls.from_base(base, scorer, limit, model.quantization)

    @classmethod
    def from_base(
        cls,
        base: BaseModel,
        scorer: ScorerSettings,
        max_passage_tokens: int | None = None,
        quantization: Quantization | None = None,
    ) -> Self:
        """A model with no `reranker.json`: an untrained one, or one that was trained elsewhere."""
        base.check_causal()
        tokenizer = load_tokenizer(base.name, base.revision, base.config)
        spec = RerankerSpec(
            base_model=base.name,
            revision=base.revision,
            quantization=quantization,
            scorer=scorer,
            chat=chat_frame(tokenizer, scorer.prompt),
            max_passage_tokens=max_passage_tokens or DEFAULT_PASSAGE_TOKENS,
        )
        return cls(spec, base, tokenizer)

    @classmethod
    def from_folder(cls, name: str | Path, max_passage_tokens: int | None = None) -> Self:
        """A run's `model` folder, an export, or the hub's name for either."""
        saved = ModelFolder.find(name)
        limit = max_passage_tokens or saved.spec.max_passage_tokens
        spec = replace(saved.spec, max_passage_tokens=limit)
        base = saved.weights()
        tokenizer = load_tokenizer(saved.name, saved.revision, base.config)
        return cls(spec, base, tokenizer, saved.path if spec.adapter else None)

    def cut_at(self, max_passage_tokens: int) -> Self:
        """The same model, with another limit on its passages."""
        spec = replace(self.spec, max_passage_tokens=max_passage_tokens)
        return type(self)(spec, self.base, self.tokenizer, self.adapter)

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
        hardware = self.base.choose_hardware(device, precision)
        model: torch.nn.Module = self.base.load_weights(hardware, self.spec.quantization)
        if self.adapter:
            model = load_adapter(model, self.adapter)
        if self._heads:
            keep_layers(model, max(layer for layer, _ in self._heads) + 1)
        model.requires_grad_(False)
        backbone = Backbone(model, hardware, fast=fast, tokens_per_pass=tokens_per_pass)
        backbone.freeze()
        return self._scorer(backbone)

    def for_settings(self, settings: RunSettings, device: torch.device) -> Scorer:
        """For inference, as a command's settings ask."""
        precision, model = settings.trainer.precision, settings.model
        return self.for_inference(
            device, precision, fast=model.fast, tokens_per_pass=model.tokens_per_pass
        )

    def for_training(self, settings: ModelSettings, hardware: Hardware, shards: int = 0) -> Scorer:
        """With `shards`, the weights stay on the CPU for the caller to shard."""
        self.base.check_causal()  # A stored model opens as it is, but is trained no further.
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

    @property
    def _heads(self) -> list[Head]:
        scorer = self.spec.scorer
        return scorer.chosen_heads or [] if isinstance(scorer, AttentionSettings) else []

    def _scorer(self, backbone: Backbone) -> Scorer:
        _, scorer = _KINDS[type(self.spec.scorer)]
        return scorer(backbone, self.layout)
