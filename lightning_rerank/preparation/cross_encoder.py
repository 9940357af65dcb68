"""A Hugging Face cross-encoder as a teacher, through transformers alone."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.model.hardware import Hardware, reuse_freed_memory
from lightning_rerank.model.loading import BaseModel, load_tokenizer

_MAX_PAIR_TOKENS = 512
_CPU_TOKENS_PER_PASS = 2048
_GPU_TOKENS_PER_PASS = 32768


class CrossEncoder:
    def __init__(self, base: BaseModel, hardware: Hardware) -> None:
        if (base.config.num_labels or 1) > 2:
            raise InputError(
                f"--teacher {base.name} has {base.config.num_labels} classes; "
                "a teacher gives one score, or two for irrelevant and relevant"
            )
        model: Any = base.load_weights(hardware, kind=AutoModelForSequenceClassification)
        # Logits in half precision would tie.
        head = [module for module in model.modules() if isinstance(module, nn.Linear)][-1]
        head.float().register_forward_pre_hook(lambda _, inputs: inputs[0].float())
        self._model = model.to(hardware.device)
        self._tokenizer = load_tokenizer(base.name, base.revision)
        limits = self._tokenizer.model_max_length, base.context or _MAX_PAIR_TOKENS
        self._max_length = min(_MAX_PAIR_TOKENS, *limits)
        on_cpu = hardware.device.type == "cpu"
        self._tokens_per_pass = _CPU_TOKENS_PER_PASS if on_cpu else _GPU_TOKENS_PER_PASS
        reuse_freed_memory()

    def __call__(self, lists: Sequence[RankingList]) -> list[list[float]]:
        encoded = self._tokenizer(
            [ranking.query for ranking in lists for _ in ranking.candidates],
            [each.passage for ranking in lists for each in ranking.candidates],
            truncation=True,
            max_length=self._max_length,
            split_special_tokens=True,
        )
        lengths = [len(tokens) for tokens in encoded.input_ids]
        waiting = sorted(range(len(lengths)), key=lambda index: -lengths[index])  # Pads least.
        scores = torch.empty(len(lengths))
        while waiting:
            size = self._tokens_per_pass // lengths[waiting[0]]
            batch, waiting = waiting[:size], waiting[size:]
            scores[batch] = self._score({k: [v[i] for i in batch] for k, v in encoded.items()})
        return [row.tolist() for row in scores.split([len(ranking) for ranking in lists])]

    @torch.inference_mode()
    def _score(self, pairs: dict[str, list]) -> Tensor:
        inputs = self._tokenizer.pad(pairs, return_tensors="pt", verbose=False)
        logits = self._model(**inputs.to(self._model.device)).logits.cpu()
        return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]
