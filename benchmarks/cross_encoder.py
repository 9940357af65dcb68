"""sentence-transformers' CrossEncoder on the same backbone.

It reads the bare query and passage, with no prompt. Passages are cut and sorted by length before
the clock starts, so that it pads as little as it can.
"""

from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.helpers import disable_input_dtype_casting
from sentence_transformers import CrossEncoder
from sentence_transformers.base.modules import Transformer
from sentence_transformers.cross_encoder.losses import ListNetLoss

from benchmarks.cases import Job
from benchmarks.clock import Clock
from benchmarks.stock import adamw, update
from lightning_rerank.data.lists import RankingList
from lightning_rerank.model.hardware import Hardware

# Pairs in a pass, in training and in inference. On a CPU, larger batches lose more to padding.
_BATCH_SIZES = {"cpu": (10, 16), "cuda": (32, 128)}


def train(job: Job, clock: Clock) -> None:
    hardware, lora = Hardware.choose(job.device, job.precision), job.settings().model.lora
    assert lora
    encoder = _load(job, hardware)
    config = LoraConfig(r=lora.r, lora_alpha=int(lora.alpha), target_modules=lora.target_modules)
    inject_adapter_in_model(config, encoder.model)
    for name, weight in encoder.named_parameters():
        if "lora_" in name or "score" in name:
            weight.requires_grad_().data = weight.data.float()
    loss = ListNetLoss(encoder.train(), mini_batch_size=_BATCH_SIZES[job.device][0])
    optimizer = adamw(encoder)
    with disable_input_dtype_casting(encoder):
        for lists in job.rounds():
            passages, labels = zip(*(_passages(encoder, each, job) for each in lists), strict=True)
            clock.start()
            with hardware.autocast():
                value = loss([[ranking.query for ranking in lists], list(passages)], list(labels))
            value.backward()
            update(encoder, optimizer)
            clock.stop()


def rank(job: Job, clock: Clock) -> None:
    """With no adapter, which is the cost of a merged one."""
    encoder = _load(job, Hardware.choose(job.device, job.precision))
    for lists in job.rounds():
        passages = [_passages(encoder, ranking, job)[0] for ranking in lists]
        clock.start()
        for ranking, texts in zip(lists, passages, strict=True):
            encoder.rank(ranking.query, texts, batch_size=_BATCH_SIZES[job.device][1])
        clock.stop()


def _load(job: Job, hardware: Hardware) -> Any:
    backbone: Any = Transformer(
        job.model,
        transformer_task="sequence-classification",
        model_kwargs={"dtype": hardware.dtype},
        config_kwargs={"num_labels": 1, "use_cache": False},
        processor_kwargs={"chat_template": None},
    )
    backbone.model.config.pad_token_id = backbone.tokenizer.pad_token_id
    return CrossEncoder(modules=[backbone], device=job.device)


def _passages(encoder: Any, ranking: RankingList, job: Job) -> tuple[list[str], torch.Tensor]:
    lines = [" ".join(candidate.passage.split()) for candidate in ranking.candidates]
    tokens = [ids[: job.case.passage_tokens] for ids in encoder.tokenizer(lines).input_ids]
    order = sorted(range(len(tokens)), key=lambda index: len(tokens[index]))
    labels = torch.tensor(ranking.labels, device=job.device)[order]
    return [encoder.tokenizer.decode(tokens[index]) for index in order], labels
