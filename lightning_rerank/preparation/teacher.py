"""Finding the model that labels lists. This imports torch."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification
from transformers.utils import cached_file

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.model.files import SPEC_FILE, model_version
from lightning_rerank.model.folder import ModelFolder, read_spec
from lightning_rerank.model.hardware import Hardware, reuse_freed_memory
from lightning_rerank.model.loading import BaseModel, load_tokenizer
from lightning_rerank.preparation.teacher_labels import Teacher
from lightning_rerank.ranking.reranker import Reranker
from lightning_rerank.scorers.scorer import score_lists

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


def load_teacher(name: str, device: str, precision: str) -> Teacher:
    """One of our models or a cross-encoder, from a folder or the hub."""
    if spec := _find(name, SPEC_FILE):
        hardware = ModelFolder.find(name).weights().choose_hardware(device, precision)
        reranker = Reranker.from_pretrained(name, device=device, precision=hardware.precision)
        version, saved = _version(spec.parent, hardware), read_spec(spec.parent)
        if not saved.revision and (saved.adapter or not saved.has_weights):
            version += model_version(saved.base_model)  # A folder, which may change under it.
        return Teacher(name, version, partial(_score, reranker), partial(_only_orders, reranker))
    if not (config := _find(name, "config.json")):
        raise InputError(f"--teacher {name}: no such model, in a folder or on the hub")
    base = BaseModel.find(name)
    architectures = base.config.architectures or []
    if not any(each.endswith("ForSequenceClassification") for each in architectures):
        raise InputError(
            f"--teacher {name} is neither a cross-encoder (a sequence classifier) "
            f"nor a trained reranker (a folder with {SPEC_FILE})"
        )
    hardware = base.choose_hardware(device, precision)
    score = CrossEncoder(base, hardware)
    return Teacher(name, _version(config.parent, hardware), score)


def _find(name: str, file: str) -> Path | None:
    try:
        found = cached_file(Path(name).expanduser(), file)
    except (OSError, ValueError):
        return None
    return Path(found) if found else None


def _version(folder: Path, hardware: Hardware) -> str:
    """A model that was trained again in the same folder is another teacher."""
    files = (file for name in ("*.safetensors", "*.bin", SPEC_FILE) for file in folder.glob(name))
    written = [file.stat().st_mtime_ns for file in sorted(files)]
    return f"{folder.resolve()} {written} {hardware.precision}"


def _score(reranker: Reranker, lists: Sequence[RankingList]) -> list[list[float]]:
    results = reranker.method.rerank(lists, partial(score_lists, reranker.scorer))
    return [
        [score for _, score in sorted(zip(ranked.order, ranked.scores, strict=True))]
        for ranked in results
    ]


def _only_orders(reranker: Reranker, ranking: RankingList) -> bool:
    """That depends on the schedule and the list's length, so a dry run tells."""
    (ranked,) = reranker.method.rerank([ranking], lambda lists: [[0.0] * len(r) for r in lists])
    return len(ranking) > 0 and not ranked.from_model
