"""One tuning run, from validation data to a `model/` folder."""

import gc
import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs
from transformers import PreTrainedTokenizerBase

from lightning_rerank.data.augmentation import reorder
from lightning_rerank.data.lists import Qrels, RankingList, query_key
from lightning_rerank.data.splits import Split
from lightning_rerank.disk import scratch
from lightning_rerank.distributed.queries import group_queries, map_groups
from lightning_rerank.distributed.reranking import scoring_with_progress
from lightning_rerank.distributed.world import World
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import judgements
from lightning_rerank.model.saving import RerankerSpec, save_model
from lightning_rerank.ranking.method import Method
from lightning_rerank.ranking.passage_limit import describe_cuts, limit_for_training
from lightning_rerank.scorers.attention import AttentionScorer
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.settings.scorer import AttentionSettings
from lightning_rerank.training.attention.choice import choose
from lightning_rerank.training.attention.evidence import Evidence
from lightning_rerank.training.run_files import BEST_MODEL
from lightning_rerank.training.validation import Outcome, Validation
from lightning_rerank.training.verdict import with_verdict

log = logging.getLogger(__name__)


class Tuned(NamedTuple):
    spec: RerankerSpec
    tokenizer: PreTrainedTokenizerBase
    outcome: Outcome
    metrics: dict[str, Any]
    """On validation, ranked as `evaluate.py` would, and what was chosen."""

    def save(self, folder: Path) -> None:
        save_model(folder / BEST_MODEL, None, self.tokenizer, self.spec)
        self.outcome.write(folder)


class Tuning:
    """Making one checks all that can be checked. Then `fit`."""

    def __init__(self, settings: RunSettings, val: Split, world: World) -> None:
        if settings.checkpoint:
            raise InputError(
                f"{settings.checkpoint} is tuned already. To tune again, give scorer=attention "
                "and its base model in place of checkpoint="
            )
        self._settings, self._val, self._world = settings, val, world
        blueprint = Blueprint.from_settings(settings)
        self._blueprint = blueprint = limit_for_training(blueprint, settings, val.lists, val.lists)
        scorer, layout = blueprint.spec.scorer, blueprint.layout
        self.method = Method(settings.schedule, scorer, None, settings.seed, layout)
        self.method.check(val.lists, settings.depth)
        self._qrels = judgements(*val)
        self._prompts = [part for each in val.lists for part in self._parts(each)]
        if not self._prompts:
            raise InputError(f"No validation list has a relevant passage in depth={settings.depth}")

    def fit(self, folder: Path) -> Tuned:
        """`folder` holds the evidence meanwhile."""
        settings, start = self._settings, time.perf_counter()
        spec = self._blueprint.spec
        assert isinstance(spec.scorer, AttentionSettings)
        log.info(f"Reading {spec.base_model}'s attention on {len(self._prompts):,} prompts.")
        log.info(describe_cuts(self._blueprint.layout, self._prompts))
        heads = self._blueprint.base.heads
        with gather(self._load(), self._prompts, self._qrels, folder, self._world) as evidence:
            tried = choose(spec.scorer, heads, evidence)
        gc.collect()  # Frees the model, of which the chosen heads may need fewer layers.

        best, _ = tried[0]
        log.info(f"Chose {_describe(best, len(heads))}.")
        self._blueprint = replace(self._blueprint, spec=structs.replace(spec, scorer=best))
        validation = Validation(self._val, self.method, depth=settings.depth, seed=settings.seed)
        scorer = self._load()
        outcome = validation.run(scorer, self._world)
        by_lambda = sorted((each.lambda_in_use, quality) for each, quality in tried)
        calibration = {"lambda": best.lambda_, "by_lambda": {str(k): v for k, v in by_lambda}}
        chosen = {"heads": best.heads} | (calibration if best.calibrate else {})
        seconds = round(time.perf_counter() - start, 1)
        spec = structs.replace(
            self._blueprint.spec,
            has_weights=False,
            precision=scorer.backbone.hardware.precision,
            tuned_on=tuple(sorted({query_key(each.query) for each in self._prompts})),
        )
        metrics = outcome.metrics | {"tuning": chosen, "seconds": seconds}
        return Tuned(
            spec, self._blueprint.tokenizer, outcome, with_verdict(metrics, validation.caveats)
        )

    def _parts(self, ranking: RankingList) -> list[RankingList]:
        """Shuffled, or a head would win by favouring the positions where answers tend to be.

        A schedule's prompts depend on the scores, so a long list is cut into prompts of its width.
        """
        labels, depth = self._qrels.get(ranking.qid, {}), self._settings.depth
        shown = reorder(ranking, "shuffled", self._settings.seed, depth).top(depth)
        count = math.ceil(len(shown) / self.method.width(len(shown) or 1))
        parts = map(shown.take, np.array_split(range(len(shown)), count or 1))
        return [part for part in parts if any(labels.get(c.docid, 0) > 0 for c in part.candidates)]

    def _load(self) -> AttentionScorer:
        scorer = self._blueprint.for_settings(self._settings, self._world.device)
        assert isinstance(scorer, AttentionScorer)
        return scorer


def _describe(settings: AttentionSettings, available: int) -> str:
    calibration = f"λ = {settings.lambda_}" if settings.calibrate else "no calibration"
    if not (heads := settings.chosen_heads):
        return f"{calibration}, with all the heads"
    return f"{calibration}, with {len(heads)} of {available} heads, up to layer {max(heads)[0]}"


@contextmanager
def gather(
    scorer: AttentionScorer,
    prompts: Sequence[RankingList],
    qrels: Qrels,
    folder: Path,
    world: World,
) -> Iterator[Evidence]:
    """Runs each prompt once. The evidence lies in `folder` for as long as it is used."""
    with scratch(folder) as place:
        evidence = Evidence(place, qrels, world)
        scorer = scorer.with_every_pass(by_head=scorer.layout.settings.heads == "auto")
        with scoring_with_progress(scorer, "Reading", len(prompts), world, evidence.add) as score:
            groups = group_queries(prompts, scorer, max(map(len, prompts)), world)
            map_groups(score, groups, scorer, world)
        del scorer, score
        yield evidence
