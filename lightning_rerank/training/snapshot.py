"""The weights of a model in training, as a model folder."""

from pathlib import Path

from msgspec.structs import replace
from peft import PeftModel

from lightning_rerank.distributed.sharding import whole
from lightning_rerank.losses import OrdinalLoss
from lightning_rerank.model.saving import Grading, save_model
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.training.module import RerankerModule
from lightning_rerank.training.run_files import WriteFolder


def take_snapshot(
    module: RerankerModule, blueprint: Blueprint, list_size: int, step: int
) -> WriteFolder:
    """Every rank must call this, as the weights may be sharded. The first may then write them."""
    world, model = module.world, module.backbone.model
    ordinal = [loss for loss in module.objective.losses if isinstance(loss, OrdinalLoss)]
    has_adapter = isinstance(model, PeftModel)
    state = module.backbone.state_dict(keep_vars=True)
    weights, cuts = whole(
        (
            {
                name.removeprefix("model."): value.detach()
                for name, value in state.items()
                if value.requires_grad or not has_adapter
            },
            [loss.cuts for loss in ordinal],
        ),
        world,
    )

    def write(folder: Path) -> None:
        grading = Grading(ordinal[0].grades, sorted(cuts[0].tolist())) if ordinal else None
        spec = replace(
            blueprint.spec,
            list_size=list_size,
            precision=module.backbone.hardware.precision,
            grading=grading if step else blueprint.spec.grading,
            adapter=has_adapter,
        )
        if has_adapter:  # It may sit on a fully fine-tuned model, which has a base of its own.
            spec = replace(spec, base_model=blueprint.base.name, revision=blueprint.base.revision)
        save_model(folder, model, blueprint.tokenizer, spec, weights)

    return write
