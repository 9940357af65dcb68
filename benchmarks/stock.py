"""FIRST with plain transformers and PEFT. It borrows our tokens, losses and windows for free."""

from collections.abc import Sequence
from typing import Any

import torch
from peft import PeftModel
from peft.helpers import disable_input_dtype_casting
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from benchmarks import plain_attention
from benchmarks.cases import Job
from benchmarks.clock import Clock
from lightning_rerank.data.lists import RankingList
from lightning_rerank.losses import FirstLoss
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.loading import BaseModel, load_tokenizer
from lightning_rerank.model.lora import add_lora
from lightning_rerank.ranking.method import Method
from lightning_rerank.scorers import FirstScorer
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.training.targets import targets_of

# cuDNN's attention builds a plan for each new length, which takes longer than the pass itself.
torch.backends.cuda.enable_cudnn_sdp(False)


def _letters(blueprint: Blueprint) -> list[int]:
    assert isinstance(blueprint.scorer, FirstScorer)
    return blueprint.scorer.tokens


def train(job: Job, clock: Clock, peer: bool = False, padded: bool = False) -> None:
    """Best stock, or with `peer` what rank_llm's trainer does: all logits, and checkpointing.

    Each list takes a pass of its own or, with `padded`, a step's lists share one.
    """
    settings, hardware = job.settings(), Hardware.choose(job.device, job.precision)
    assert settings.model.lora
    blueprint = Blueprint.from_settings(settings)
    base = blueprint.base.load_weights(hardware)
    if peer:
        base.gradient_checkpointing_enable({"use_reentrant": False})
    model = add_lora(base, settings.model.lora).to(hardware.device).train()
    optimizer = adamw(model)

    def loss_of(lists: list[RankingList]) -> torch.Tensor:
        prompts = [blueprint.scorer.encode(ranking, with_answer=True) for ranking in lists]
        rows = [torch.tensor(prompt.tokens + prompt.answer) for prompt in prompts]
        ids = pad_sequence(rows, batch_first=True).to(hardware.device)  # No mask: it is causal.
        answers = [range(len(p.tokens) - 1, len(p.inputs)) for p in prompts]
        kept = list(range(ids.shape[1])) if peer else sorted(set().union(*answers))
        labels = torch.full((len(lists), len(kept)), -100, device=ids.device)
        starts = [kept.index(answer.start) for answer in answers]
        for row, (start, prompt) in enumerate(zip(starts, prompts, strict=True)):
            labels[row, start : start + len(prompt.answer)] = torch.tensor(prompt.answer)
        with hardware.autocast():
            keep = 0 if peer else ids.new_tensor(kept)
            logits = model(input_ids=ids, logits_to_keep=keep, use_cache=False).logits.float()
        letters = _letters(blueprint)[: max(map(len, lists))]
        scores = logits[range(len(lists)), starts][:, letters]
        rank_loss = FirstLoss()(scores, targets_of(lists, hardware.device))
        return 10 * rank_loss + cross_entropy(logits.flatten(0, 1), labels.flatten())

    with disable_input_dtype_casting(model, active=not peer):
        for lists in job.rounds():
            clock.start()
            for batch in [lists] if padded else [[ranking] for ranking in lists]:
                (loss_of(batch) * len(batch) / len(lists)).backward()
            update(model, optimizer)
            clock.stop()


def rank(job: Job, clock: Clock) -> None:
    """One forward pass for each window, with LoRA merged."""
    hardware, folder = Hardware.choose(job.device, job.precision), job.folder / "first"
    blueprint = Blueprint.from_folder(folder)
    adapted: Any = PeftModel.from_pretrained(blueprint.base.load_weights(hardware), folder)
    model = adapted.merge_and_unload().to(hardware.device).eval()

    @torch.inference_mode()
    def score(windows: Sequence[RankingList]) -> list[list[float]]:
        scores = []
        for window in windows:
            ids = torch.tensor([blueprint.scorer.encode(window).tokens], device=hardware.device)
            logits = model(input_ids=ids, logits_to_keep=1, use_cache=False).logits[0, 0]
            scores.append(logits[_letters(blueprint)[: len(window)]].tolist())
        return scores

    method = Method(job.settings().schedule, blueprint.scorer, trained_list_size=None)
    for lists in job.rounds():
        clock.start()
        method.rerank(lists, score)
        clock.stop()


def attend(job: Job, clock: Clock) -> None:
    hardware = Hardware.choose(job.device, job.precision)
    model: Any = BaseModel.find(job.model).load_weights(hardware)
    model.to(hardware.device).set_attn_implementation("eager")
    tokenizer, limit = load_tokenizer(job.model), job.case.passage_tokens
    for lists in job.rounds():
        clock.start()
        for ranking in lists:
            passages = [candidate.passage for candidate in ranking.candidates]
            plain_attention.scores(model, tokenizer, passages, ranking.query, 0.5, limit=limit)
        clock.stop()


def adamw(model: torch.nn.Module) -> torch.optim.AdamW:
    return torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-4, fused=True)


def update(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    optimizer.step()
    optimizer.zero_grad()
