"""What a RerankerModule trains: its weights, from when they load to when they are saved."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch
from lightning import Trainer
from msgspec.structs import replace
from peft import PeftModel
from torch import Tensor, nn

from lightning_rerank.data.augmentation import position_aware, shuffle
from lightning_rerank.disk import Draft, Ledger, publish, scratch
from lightning_rerank.distributed.sharding import whole, whole_values
from lightning_rerank.distributed.world import World
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import check_measures
from lightning_rerank.losses import Objective, OrdinalLoss
from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.files import SPEC_FILE
from lightning_rerank.model.folder import Grading, RerankerSpec, save_model
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.loading import BaseModel
from lightning_rerank.model.lora import read_lora_settings
from lightning_rerank.ranking.method import Method
from lightning_rerank.ranking.passage_limit import limit_for_training, limit_without_data
from lightning_rerank.scorers import GivenScorer, Scorer
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.settings.base import parse_settings
from lightning_rerank.settings.run import (
    DEFAULTS,
    ModelSettings,
    OptimSettings,
    RunSettings,
    ScheduleSettings,
    choose_seed,
)
from lightning_rerank.training.objective import GivenLoss, LossRecipe
from lightning_rerank.training.propensity import estimate_offline
from lightning_rerank.training.run_files import WriteFolder
from lightning_rerank.training.strategies import world_of
from lightning_rerank.training.targets import all_targets

_CPU = World(torch.device("cpu"))


class Learner(nn.Module):
    """The weights load once their device is known, and the loss is made once the data is."""

    def __init__(
        self,
        model: str | Path,
        scorer: GivenScorer | None,
        loss: GivenLoss,
        lr: float,
        schedule: Any,
        depth: int,
        metrics: Sequence[str],
        seed: int | None,
        options: Mapping[str, Any],
    ) -> None:
        super().__init__()
        plain = msgspec.to_builtins(options, enc_hook=str)
        left = dict(plain)

        def taken(*keys: str) -> dict[str, Any]:
            return {key: left.pop(key) for key in keys if key in left}

        self.loss = LossRecipe(loss, taken("lm_weight", "propensity"))
        optim = {"name": left.pop("optimizer", DEFAULTS.optim.name), "lr": lr}
        optim |= taken(*OptimSettings.__struct_fields__[1:])
        data = taken("max_passage_tokens")
        run = {"depth": depth, "seed": choose_seed(seed), "data": data, "optim": optim}
        checked = parse_settings(run, RunSettings)
        self.depth, self.seed, self.optim = checked.depth, checked.seed, checked.optim
        self._limit = checked.data.max_passage_tokens
        self.settings = parse_settings(left, ModelSettings)
        self.schedule = ScheduleSettings.of(schedule)
        self.measures = [metrics] if isinstance(metrics, str) else list(metrics)
        check_measures(self.measures)

        found = Blueprint.find(model, scorer, self.settings.revision).cut_at(self._limit)
        if "quantization" not in options:
            self.settings.quantization = found.spec.quantization
        if (
            found.adapter
            and "lora" in options
            and self.settings.lora != read_lora_settings(found.adapter)
        ):
            raise InputError(f"{model} has its own adapter: drop lora=")
        self.blueprint = found.changed(quantization=self.settings.quantization)
        self._has_limit = bool(self._limit or found.saved)
        self.backbone: Backbone | None = None
        self.objective: Objective | None = None
        self.world, self.has_stepped = _CPU, False
        self._held: dict[str, Tensor] = {}
        """State for a part that does not exist yet."""
        self._data: Any = None
        self.hyperparameters = {
            "model": str(model),
            "scorer": None if found.saved else found.spec.scorer,
            "loss": self.loss.description,
            "lr": lr,
            "schedule": self.schedule.describe(),
            "depth": depth,
            "metrics": self.measures,
            "seed": self.seed,
        } | plain
        self.register_load_state_dict_post_hook(_excuse_frozen_weights)

    @property
    def scorer(self) -> Scorer:
        return self.blueprint.scorer.bound(backbone=self.backbone)

    @property
    def method(self) -> Method:
        return Method(
            self.schedule, self.blueprint.scorer, self.blueprint.spec.list_size, self.seed
        )

    def set_up(self, trainer: Trainer, *, is_fit: bool) -> None:
        data, world = trainer.datamodule, world_of(trainer)  # type: ignore[attr-defined]
        if not hasattr(data, "eval_batch_size"):
            raise InputError("Give the Trainer a RankingDataModule, in place of data loaders")
        if is_fit:
            self.prepare(
                data, world, trainer.precision, is_resuming=False
            )  # Lightning has not said yet.
            return
        if not self._has_limit:
            self.blueprint = limit_without_data(self.blueprint, self.schedule, self.depth)
        self.load(world, trainer.precision)

    def prepare(self, data: Any, world: World, precision: str | int, *, is_resuming: bool) -> None:
        """Checks all that it can against a RankingDataModule, and then loads the weights."""
        hardware = self.blueprint.base.choose_hardware(world.device, precision)
        self.settings.check_trainable(self.optim.name, is_sharded=world.is_sharded)
        if world.is_sharded and hardware.precision == "16-mixed":
            raise InputError("trainer=fsdp needs trainer.precision=bf16-mixed or 32-true")
        if data is not self._data:
            world.together(partial(self._learn_from, data))
            train, val = data.splits
            if world.size > 1 and not world.agree(
                (train.fingerprint(val.lists), self.blueprint.spec.revision, hardware.precision)
            ):
                raise InputError("The ranks have different lists, base models or precisions")
        is_offline = self.loss.settings.propensity == "offline" and not is_resuming
        if is_offline and not self._trained("objective")["objective.propensity.expected"].any():
            estimate_offline(self, data, world, precision)
        self.load(world, hardware.precision)
        self.blueprint = self.blueprint.changed(precision=hardware.precision)
        self._data, self.sees_shuffled_lists = data, data.augmentation in (position_aware, shuffle)
        self.train()

    def load(self, world: World, precision: str | int) -> None:
        hardware = self.blueprint.base.choose_hardware(world.device, precision)
        self.world = world
        if self.backbone is not None:
            if (
                _is_same(self.backbone.hardware, hardware)
                and self.backbone.is_sharded == world.is_sharded
            ):
                return
            self._held |= self._trained("backbone")
            self.backbone = None
        torch.manual_seed(self.seed)
        shards = world.size if world.is_sharded else 0
        loading = partial(self.blueprint.for_training, self.settings, hardware, shards)
        self.backbone = world.together(loading).backbone
        self._release("backbone")

    def snapshot(self) -> WriteFolder:
        """Every rank must call this, as the weights may be sharded. The first may then write."""
        if self.backbone is None:
            self.load(_CPU, "32-true")
        assert self.backbone is not None
        blueprint, model, spec = self.blueprint, self.backbone.model, self._spec()
        has_adapter = isinstance(model, PeftModel)
        state = self.backbone.state_dict(keep_vars=True).items()
        weights = {
            n.removeprefix("model."): w.detach()
            for n, w in state
            if w.requires_grad or not has_adapter
        }
        spec, weights = replace(spec, adapter=has_adapter), whole(weights, self.world)
        if has_adapter:  # It may sit on a fully fine-tuned model, which has a base of its own.
            spec = replace(spec, base_model=blueprint.base.name, revision=blueprint.base.revision)
        return lambda folder: save_model(folder, model, blueprint.tokenizer, spec, weights)

    def save(self, folder: Path) -> None:
        write, ledger = self.snapshot(), Ledger(folder, "save_pretrained")
        if (
            isinstance(self.scorer.backbone.model, PeftModel)
            and Path(self.blueprint.base.name) == folder.resolve()
        ):
            raise InputError(
                f"The adapter needs the weights in {folder}: save it to another folder"
            )

        def replace_ours() -> None:
            with scratch(folder) as draft:
                write(draft / "model")
                publish({ledger: Draft(draft / "model", ledger.files())}, marker=SPEC_FILE)

        self.world.on_first(replace_ours)

    def state_dict(self, *, destination: Any = None, prefix: str = "", **_: Any) -> Any:
        """What training changes, and the spec as JSON. The base model has the rest."""
        spec = torch.frombuffer(bytearray(msgspec.json.encode(self._spec())), dtype=torch.uint8)
        state = {"spec": spec} | self._held | self._trained("backbone") | self._trained("objective")
        destination = {} if destination is None else destination
        destination.update({prefix + name: value for name, value in state.items()})
        return destination

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *_: Any, **__: Any) -> None:
        names = [name for name in state_dict if name.startswith(prefix)]
        own = {name.removeprefix(prefix): state_dict.pop(name) for name in names}
        self._prefix, self.has_stepped = prefix, "spec" not in own
        if "spec" in own:
            self._adopt(msgspec.json.decode(bytes(own.pop("spec").tolist()), type=RerankerSpec))
        if self.backbone is None:
            is_half = self.blueprint.spec.precision == "bf16-mixed"
            self.load(self.world, "bf16-mixed" if is_half else "32-true")
        self._held = own
        self._release("backbone")
        self._release("objective")

    def __getstate__(self) -> dict[str, Any]:
        """A spawned rank loads the weights for itself."""
        held, modules = self._held | self._trained("backbone"), dict(self._modules)
        modules.pop("backbone", None)
        changes = {
            "_held": held,
            "_modules": modules,
            "backbone": None,
            "world": _CPU,
            "_data": None,
        }
        return vars(self) | changes

    def _learn_from(self, data: Any) -> None:
        (train, val), size = data.splits, data.settings.list_size
        if not self.blueprint.scorer.trainable:
            raise InputError("This scorer has nothing to train. `lightning-rerank train` tunes it")
        if not self._has_limit:
            sizes = {"list_size": size, "schedule": self.schedule, "depth": self.depth}
            self.blueprint = limit_for_training(self.blueprint, train, val.lists, **sizes)
        longest = max(data.trained_list_size, self.blueprint.spec.list_size or 0)
        self.blueprint, self._has_limit = self.blueprint.changed(list_size=longest), True
        scorer, objective = self.blueprint.scorer, self.objective
        if objective is None:
            objective = self.loss.build(scorer, size)
            objective.prepare(all_targets(train))
        scorer.check(train.hardest_to_fit(size), size, with_answer=self.loss.settings.lm_weight > 0)
        self.method.check(
            [*val.lists, *(data.test.lists if data.settings.test else ())], self.depth
        )
        self.objective = objective
        self._release("objective")

    def _adopt(self, saved: RerankerSpec) -> None:
        blueprint, self._has_limit = self.blueprint, True
        if saved.scorer.get("name") != blueprint.spec.scorer.get("name"):
            raise InputError("The checkpoint has another scorer than the module")
        if (
            not blueprint.saved
            and saved.revision
            and blueprint.base.revision not in (None, saved.revision)
        ):
            blueprint.base = BaseModel.find(blueprint.base.name, saved.revision)  # Main has moved.
            blueprint.spec = replace(blueprint.spec, revision=saved.revision)
            if (loaded := self.backbone) is not None:
                self.backbone = None
                self.load(self.world, loaded.hardware.precision)
        kept = ("scorer", "chat", "list_size", "max_passage_tokens", "precision", "grading")
        self.blueprint = blueprint.changed(**{key: getattr(saved, key) for key in kept}).cut_at(
            self._limit
        )

    def _spec(self) -> RerankerSpec:
        """Until the first step, the grades are those that the model came with."""
        if self.objective is None or not self.has_stepped:
            return self.blueprint.spec
        ordinal = (loss for loss in self.objective.losses if isinstance(loss, OrdinalLoss))
        gradings = (Grading(loss.grades, sorted(whole_values(loss.cuts))) for loss in ordinal)
        return replace(self.blueprint.spec, grading=next(gradings, None))

    def _trained(self, part: str) -> dict[str, Tensor]:
        if (module := getattr(self, part)) is None:
            return {}
        state = module.state_dict(prefix=f"{part}.", keep_vars=True).items()
        return {
            name: each.detach() for name, each in state if each.requires_grad or part == "objective"
        }

    def _release(self, part: str) -> None:
        """Moves the part's held state into it, if it has any."""
        saved = {name: each for name, each in self._held.items() if name.startswith(f"{part}.")}
        if not saved or getattr(self, part) is None:
            return
        own = self._trained(part)
        for name in (
            {"objective.propensity.observed", "objective.propensity.expected"}
            & own.keys()
            & saved.keys()
        ):
            more = len(own[name]) - len(saved[name])  # For another list size, as a file is read.
            saved[name] = nn.functional.pad(saved[name], (0, more, 0, more))
        misfits = own.keys() ^ saved.keys() or {n for n in own if own[n].shape != saved[n].shape}
        if misfits:
            raise InputError(f"The checkpoint does not fit the model: {min(misfits)}")
        for name, value in own.items():
            value.copy_(saved[name])
            del self._held[name]


def _excuse_frozen_weights(learner: Learner, keys: Any) -> None:
    keys.missing_keys[:] = [key for key in keys.missing_keys if not key.startswith(learner._prefix)]


def _is_same(first: Hardware, second: Hardware) -> bool:
    """`cuda` is `cuda:0`, unless it has been set to be another."""
    devices = {torch.empty(0, device=each.device).device for each in (first, second)}
    return len(devices) == 1 and first.precision == second.precision
