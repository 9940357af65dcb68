"""The run of a scorer that is not trained, from validation data to a `model/` folder."""

import gc
import logging
import math
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs
from transformers import PreTrainedTokenizerBase

from lightning_rerank.data.augmentation import reorder
from lightning_rerank.data.lists import RankingList, query_key
from lightning_rerank.data.splits import Split
from lightning_rerank.disk import scratch
from lightning_rerank.distributed.queries import group_queries, map_groups, scoring_with_progress
from lightning_rerank.distributed.world import World
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.files import MEASURE
from lightning_rerank.evaluation.metrics import judgements
from lightning_rerank.model.folder import RerankerSpec, save_model
from lightning_rerank.ranking.method import Method
from lightning_rerank.ranking.passage_limit import describe_cuts, limit_for_training
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import Observe, Scorer, Trial
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.training.run_files import BEST_MODEL
from lightning_rerank.training.validation import Validation, with_verdict

log = logging.getLogger(__name__)


class Tuned(NamedTuple):
    spec: RerankerSpec
    tokenizer: PreTrainedTokenizerBase
    validation: Validation
    metrics: dict[str, Any]
    """On validation, ranked as `evaluate.py` would, and what was chosen."""

    def save(self, folder: Path) -> None:
        save_model(folder / BEST_MODEL, None, self.tokenizer, self.spec)
        self.validation.write(folder)


class Tuning:
    """Making one checks all that can be checked. Then `fit`."""

    def __init__(self, settings: RunSettings, val: Split, world: World) -> None:
        if settings.checkpoint:
            raise InputError(
                f"{settings.checkpoint} is tuned already. To tune again, give its scorer "
                "and its base model in place of checkpoint="
            )
        if settings.monitor != MEASURE or settings.callbacks or settings.loggers:
            raise InputError(
                "This scorer is tuned with no Trainer: drop monitor=, callbacks and loggers"
            )
        self._settings, self._val, self._world = settings, val, world
        blueprint = Blueprint.from_settings(settings)
        if not settings.data.max_passage_tokens:
            sizes: Any = {"list_size": settings.data.list_size, "depth": settings.depth}
            blueprint = limit_for_training(
                blueprint, val.lists, val.lists, schedule=settings.schedule, **sizes
            )
        self._blueprint = blueprint
        self.method = Method(settings.schedule, blueprint.scorer, None, settings.seed)
        self.method.check(val.lists, settings.depth)
        self._qrels = judgements(*val)
        self._prompts = [part for each in val.lists for part in self._parts(each)]
        if not self._prompts:
            raise InputError(f"No validation list has a relevant passage in depth={settings.depth}")

    def fit(self, folder: Path) -> Tuned:
        """`folder` holds the evidence meanwhile."""
        settings, start, world, blueprint = (
            self._settings,
            time.perf_counter(),
            self._world,
            self._blueprint,
        )
        log.info(f"Running {blueprint.spec.base_model} on {len(self._prompts):,} prompts.")
        log.info(describe_cuts(blueprint.scorer, self._prompts))
        with scratch(folder) as place:
            trial = Trial(self._read, world.each, self._qrels, blueprint.base, place)
            best, chosen = blueprint.for_settings(settings, world.device).tune(trial)
        blueprint = blueprint.changed(scorer=best.describe())
        del best
        gc.collect()  # Frees the model, of which the chosen settings may need less.

        scorer, (lists, qrels) = blueprint.for_settings(settings, world.device), self._val
        validation = Validation(
            scorer, self.method, world, qrels, [MEASURE], settings.depth, settings.seed
        )
        validation.add(lists)
        spec = structs.replace(
            blueprint.spec,
            has_weights=False,
            precision=scorer.backbone.hardware.precision,
            tuned_on=tuple(sorted({query_key(each.query) for each in self._prompts})),
        )
        metrics = validation.metrics | {
            "tuning": chosen,
            "seconds": round(time.perf_counter() - start, 1),
        }
        return Tuned(
            spec,
            blueprint.tokenizer,
            validation,
            with_verdict(metrics, validation.caveats, MEASURE),
        )

    def _read(self, scorer: Scorer, observe: Observe) -> None:
        prompts, world = self._prompts, self._world
        with scoring_with_progress(scorer, "Reading", len(prompts), world, observe) as score:
            groups = group_queries(prompts, scorer, max(map(len, prompts)), world)
            map_groups(score, groups, scorer, world)

    def _parts(self, ranking: RankingList) -> list[RankingList]:
        """Shuffled, or a head would win by favouring the positions where answers tend to be.

        A schedule's prompts depend on the scores, so a long list is cut into prompts of its width.
        """
        labels, depth = self._qrels.get(ranking.qid, {}), self._settings.depth
        shown = reorder(ranking, "shuffled", self._settings.seed, depth).top(depth)
        count = math.ceil(len(shown) / self.method.width(len(shown) or 1))
        parts = map(shown.take, np.array_split(range(len(shown)), count or 1))
        return [part for part in parts if any(labels.get(c.docid, 0) > 0 for c in part.candidates)]
