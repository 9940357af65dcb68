"""Putting a model and a scorer together, for training and inference alike."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from msgspec.structs import replace
from transformers import PreTrainedTokenizerBase

from lightning_rerank.errors import InputError
from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.folder import ModelFolder, RerankerSpec, has_spec
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.loading import BaseModel, load_tokenizer
from lightning_rerank.model.lora import add_lora, load_adapter
from lightning_rerank.plugins import is_ours, name_of
from lightning_rerank.prompt.builder import PromptBuilder, chat_frame
from lightning_rerank.prompt.tokens import TextEncoder
from lightning_rerank.scorers import DEFAULT_SCORER, GivenScorer, Scorer, is_class_of, make_scorer
from lightning_rerank.settings.run import DEFAULT_PASSAGE_TOKENS, ModelSettings, RunSettings


@dataclass
class Blueprint:
    """A reranker before its weights load. Its scorer can already check the data."""

    spec: RerankerSpec
    base: BaseModel
    tokenizer: PreTrainedTokenizerBase
    kind: type[Scorer]
    saved: ModelFolder | None = None
    """None for a model with no `reranker.json`: an untrained one, or one from elsewhere."""

    def __post_init__(self) -> None:
        spec = self.spec
        scorer = make_scorer(spec.scorer, self.kind).resolved(self.base)
        limits = spec.max_passage_tokens, self.base.context
        builder = PromptBuilder(TextEncoder(self.tokenizer), scorer.prompt, spec.chat, *limits)
        self.scorer = scorer.bound(builder=builder)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spec, self.base, self.tokenizer, self.kind, self.saved)

    @classmethod
    def find(
        cls, name: str | Path, scorer: GivenScorer | None, revision: str | None = None
    ) -> Self:
        """A trained reranker, unless `scorer` has settings of its own. Or else a base model."""
        is_bare = scorer is None or isinstance(scorer, str | type)
        if (
            is_bare or (isinstance(scorer, Scorer) and not is_ours(name_of(type(scorer))))
        ) and has_spec(name):
            found = cls.from_folder(name, scorer)
            if scorer in (None, found.spec.scorer.get("name")) or is_class_of(
                name_of(found.kind), scorer
            ):
                return found
            if is_bare:
                raise InputError(f"{name} has its own scorer: drop scorer=")
        return cls.from_base(BaseModel.find(str(name), revision), scorer)

    @classmethod
    def from_settings(cls, settings: RunSettings) -> Self:
        """The model that `checkpoint` names, or else the base model, untrained."""
        model = settings.model
        if settings.checkpoint:
            found = cls.from_folder(settings.checkpoint, settings.scorer)
        else:
            found = cls.from_base(BaseModel.find(model.name, model.revision), settings.scorer)
        return found.changed(quantization=model.quantization).cut_at(
            settings.data.max_passage_tokens
        )

    @classmethod
    def from_base(cls, base: BaseModel, given: GivenScorer | None) -> Self:
        base.check_causal()
        scorer = make_scorer(given or DEFAULT_SCORER).resolved(base)
        tokenizer = load_tokenizer(base.name, base.revision, base.config)
        spec = RerankerSpec(
            base_model=base.name,
            revision=base.revision,
            scorer=scorer.describe(),
            chat=chat_frame(tokenizer, scorer.prompt),
            max_passage_tokens=DEFAULT_PASSAGE_TOKENS,
        )
        return cls(spec, base, tokenizer, type(scorer))

    @classmethod
    def from_folder(cls, name: str | Path, supplied: object = None) -> Self:
        """A run's `model` folder, an export, or the hub's name for either.

        `supplied` is a scorer or its class, which only a model with a user's scorer needs.
        """
        saved = ModelFolder.find(name)
        try:
            kind = type(make_scorer(saved.spec.scorer, supplied))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        base = saved.weights()
        return cls(
            saved.spec, base, load_tokenizer(saved.name, saved.revision, base.config), kind, saved
        )

    @property
    def adapter(self) -> Path | None:
        return self.saved.path if self.saved and self.saved.spec.adapter else None

    def changed(self, **changes: Any) -> Self:
        """The same weights, with other values in the spec."""
        if (spec := replace(self.spec, **changes)) == self.spec:
            return self
        return type(self)(spec, self.base, self.tokenizer, self.kind, self.saved)

    def cut_at(self, max_passage_tokens: int | None) -> Self:
        return self.changed(max_passage_tokens=max_passage_tokens or self.spec.max_passage_tokens)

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
        self.scorer.trim(model)
        model.requires_grad_(False)
        backbone = Backbone(model, hardware, fast=fast, tokens_per_pass=tokens_per_pass)
        backbone.freeze()
        return self.scorer.bound(backbone=backbone)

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
        return self.scorer.bound(backbone=backbone)
