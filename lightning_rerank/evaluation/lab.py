"""Reranking test sets by each method, with each model loaded once."""

import gc
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from lightning_rerank.data.augmentation import reorder
from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.overlap import check_not_tuned_on
from lightning_rerank.distributed.world import World
from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.audit.plan import Plan, plan_audit
from lightning_rerank.evaluation.files import RERANKED
from lightning_rerank.evaluation.jobs import Job, VariantStudy, Worker
from lightning_rerank.evaluation.outcome import AuditRankings, Outcome, Reranking
from lightning_rerank.evaluation.report.plots import can_embed
from lightning_rerank.evaluation.testset import TestSet
from lightning_rerank.model.files import model_version
from lightning_rerank.ranking.consistency import aggregate
from lightning_rerank.ranking.driver import Ranked, ScoreLists, as_run
from lightning_rerank.ranking.method import Method
from lightning_rerank.ranking.passage_limit import describe_cuts, limit_without_data
from lightning_rerank.ranking.reranker import Reranker
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import candidate_states
from lightning_rerank.settings.evaluation import ComparedMethod, EvaluationSettings, read_methods

log = logging.getLogger(__name__)


class Lab:
    """Checks all the work against the models, and only then loads their weights."""

    def __init__(
        self,
        settings: EvaluationSettings,
        tests: Mapping[str, TestSet],
        loaded: Reranker | None = None,
    ) -> None:
        """`loaded` stands in for the model that the settings name."""
        self._settings, self._tests, self._loaded = settings, tests, loaded
        self._compared = {RERANKED: ComparedMethod(settings.schedule)} | read_methods(settings)
        self._blueprints: dict[str | None, Blueprint] = {
            None: loaded.blueprint if loaded else _blueprint(settings)
        }
        self._methods = {label: self._method(each) for label, each in self._compared.items()}
        self._plans: dict[str, Plan] = {}
        for name, test in tests.items():
            for blueprint in self._blueprints.values():
                check_not_tuned_on(blueprint.spec.tuned_on, name, test.lists, settings.data.overlap)
            for method in self._methods.values():
                method.check(test.lists, settings.depth)
            shown = [ranking.top(settings.depth) for ranking in test.lists]
            scorer, parts = self._blueprints[None].scorer, settings.schedule.max_passages
            log.info(f"{name}: {describe_cuts(scorer, shown, parts)}")
            if settings.audit:
                trained_size = self._blueprints[None].spec.list_size
                plan = plan_audit(test, self._methods[RERANKED], trained_size, settings)
                log.info(f"The audit of {name} {plan.announcement}")
                self._plans[name] = plan

    def run(self, folder: Path, world: World) -> dict[str, Outcome]:
        """`folder` keeps the work that is done."""
        outcomes = {name: Outcome() for name in self._tests}
        for checkpoint in self._blueprints:
            if checkpoint is not None:
                gc.collect()  # Frees the previous model.
            self._run_model(checkpoint, self._load(checkpoint, folder, world), outcomes)
        for outcome in outcomes.values():  # They ran model by model: restore the order.
            outcome.rerankings = {label: outcome.rerankings[label] for label in self._compared}
        return outcomes

    def _run_model(
        self, checkpoint: str | None, worker: Worker, outcomes: dict[str, Outcome]
    ) -> None:
        labels = [key for key, each in self._compared.items() if each.checkpoint == checkpoint]
        for name, outcome in outcomes.items():
            outcome.rerankings |= {
                label: self._rerank(name, label, worker, outcome) for label in labels
            }
            if checkpoint is None:
                outcome.model = self._describe(worker)
                outcome.audit = self._audit(name, worker) if name in self._plans else None

    def _method(self, compared: ComparedMethod) -> Method:
        if compared.checkpoint and compared.checkpoint not in self._blueprints:
            limit = self._settings.data.max_passage_tokens
            other = Blueprint.from_folder(compared.checkpoint, self._settings.scorer)
            self._blueprints[compared.checkpoint] = other.cut_at(limit)
        blueprint = self._blueprints[compared.checkpoint]
        spec, seed = blueprint.spec, self._settings.seed
        return Method(compared.schedule, blueprint.scorer, spec.list_size, seed)

    def _load(self, checkpoint: str | None, folder: Path, world: World) -> Worker:
        if self._loaded and checkpoint is None:
            return Worker(self._loaded.scorer, None, folder, world)
        blueprint, settings = self._blueprints[checkpoint], self._settings
        base, adapter = blueprint.base, blueprint.adapter
        files = world.on_first(
            lambda: [model_version(base.name, base.revision), adapter and model_version(adapter)]
        )
        scorer = blueprint.for_settings(settings, world.device)
        backbone, model = scorer.backbone, settings.model
        rounding = world.device.type, backbone.hardware.precision, backbone.tokens_per_pass
        identity = [blueprint.spec, files, rounding, model.fast, settings.seed, settings.sources]
        return Worker(scorer, identity, folder, world)

    def _rerank(self, name: str, label: str, worker: Worker, outcome: Outcome) -> Reranking:
        settings, method, depth = self._settings, self._methods[label], self._settings.depth
        lists = [reorder(r, settings.order, settings.seed, depth) for r in self._tests[name].lists]
        job = Job(
            f"Reranking {name}" + ("" if label == RERANKED else f" ({label})"),
            lists,
            partial(_fused_and_singles, method, depth),
            partial(method.count_prompts, depth=depth),
            method.width(depth),
            identity=[method.settings.describe(), depth],
            depth=depth,
        )
        study, test = None, self._tests[name]
        is_reported = label == RERANKED and settings.report and test.qrels
        if is_reported and worker.scorer.variants():
            study = VariantStudy(worker, method, lists, depth)
        done = (study.worker if study else worker).complete(job)
        run = as_run(lists, [each[0] for each in done.rankings])
        if study:
            outcome.attention = study.finish(Evaluation(name, settings, test, run, outcome))
        singles = [each[1:] for each in done.rankings] if method.settings.shuffles > 1 else []
        return Reranking(run, done.cost, lists, singles)

    def _audit(self, name: str, worker: Worker) -> AuditRankings:
        plan, method = self._plans[name], self._methods[RERANKED]
        rank, count = partial(plan.rank, method), partial(plan.count_prompts, method)
        identity = [method.settings.describe(), plan.views]
        done = worker.complete(
            Job(f"Auditing {name}", plan.lists, rank, count, plan.size, identity)
        )
        shown = plan.embedded if self._settings.report and can_embed() else []
        states = candidate_states(worker.scorer, shown) if shown and worker.world.is_first else []
        return AuditRankings(plan, done.rankings, done.cost, states)

    def _describe(self, worker: Worker) -> dict[str, Any]:
        spec, keys = self._blueprints[None].spec, ["max_passage_tokens", "quantization"]
        if saved := self._blueprints[None].saved:
            keys = [key for key in keys if getattr(spec, key) != getattr(saved.spec, key)]
        else:
            keys += ["base_model", "revision", "scorer"]
        described = {key: msgspec.to_builtins(getattr(spec, key)) for key in keys}
        return described | {"precision": worker.scorer.backbone.hardware.precision}


def _blueprint(settings: EvaluationSettings) -> Blueprint:
    blueprint = Blueprint.from_settings(settings)
    if settings.checkpoint or settings.data.max_passage_tokens:
        return blueprint
    return limit_without_data(blueprint, settings.schedule, settings.depth)


def _fused_and_singles(
    method: Method, depth: int, lists: Sequence[RankingList], score: ScoreLists
) -> list[list[Ranked]]:
    keeps_singles = method.settings.shuffles > 1
    return [
        [aggregate(ranking, singles, method.settings.aggregate), *singles * keeps_singles]
        for ranking, singles in zip(lists, method.rank_shuffles(lists, score, depth), strict=True)
    ]
