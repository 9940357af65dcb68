"""An export: the merged weights, and a card that shows no path of this machine."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import torch
import yaml
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.model.folder import RerankerSpec, save_model
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.lora import load_adapter
from lightning_rerank.scorers import Export
from lightning_rerank.scorers.blueprint import Blueprint

_DATASET = re.compile(r"irds:.*|hf:\w[\w.-]*/\w[\w.-]*(:.*)?")
_EXAMPLE = RankingList("", "QUERY", (Candidate("", "FIRST TEXT"), Candidate("", "SECOND TEXT")))

log = logging.getLogger(__name__)


class Provenance(NamedTuple):
    """What is known of the run that trained a model. Either may be empty."""

    settings: dict[str, Any]
    metrics: dict[str, dict[str, dict[str, float]]]
    """By data set, then system, then measure."""
    caveats: Mapping[str, Sequence[dict[str, Any]]] = {}
    """By data set, as its `metrics.json` has them."""


def model_card(name: str, blueprint: Blueprint, provenance: Provenance, exported: Export) -> str:
    spec, scorer = blueprint.spec, blueprint.scorer
    metadata = {"library_name": "transformers", "pipeline_tag": "text-ranking"}
    if spec.revision:
        metadata["base_model"] = spec.base_model
    settings = _without_paths(provenance.settings)
    example = scorer.encode(_EXAMPLE)
    templates = Environment(
        loader=ChoiceLoader(
            [PackageLoader(f"lightning_rerank.{each}") for each in ("export", "scorers")]
        ),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"text": _text, "fenced": _fenced, "yaml": _yaml}
    return templates.get_template("card.md.jinja").render(
        name=name,
        metadata=metadata,
        base=public_name(spec),
        spec=spec,
        scorer=scorer,
        own_class="_target_" in spec.scorer and blueprint.kind.__name__,
        exported=exported,
        data=_chosen(settings.pop("data", {})),
        settings=settings,
        metrics=provenance.metrics,
        caveats=provenance.caveats,
        prompt=blueprint.tokenizer.decode([*example.tokens, *next(iter(example.blocks), ())]),
        auto_class=blueprint.base.auto_class.__name__,
    )


def public_name(spec: RerankerSpec) -> str:
    """Only a base model from the hub has a revision."""
    return spec.base_model if spec.revision else _without_paths(spec.base_model)


def _without_paths(value: Any) -> Any:
    """Keeps the last part of each. A Windows path takes both kinds of slash."""
    if isinstance(value, dict):
        return {
            _without_paths(key): each if key == "target_modules" else _without_paths(each)
            for key, each in value.items()
        }
    if isinstance(value, list):
        return list(map(_without_paths, value))
    is_path = isinstance(value, str) and not _DATASET.fullmatch(value)
    return PureWindowsPath(value).name if is_path else value


def _chosen(values: dict[str, Any]) -> dict[str, Any]:
    """Without the keys that were left null."""
    pruned = {key: _chosen(v) if isinstance(v, dict) else v for key, v in values.items()}
    return {key: each for key, each in pruned.items() if each not in (None, {})}


def _text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _yaml(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True).rstrip()


def export(blueprint: Blueprint, folder: Path, provenance: Provenance, dtype: torch.dtype) -> None:
    if folder.exists():
        raise InputError(f"{folder} already exists: name a new folder, or delete it")
    if not blueprint.scorer.trainable:
        raise InputError(
            "This scorer runs its base model as it is, so there is nothing to merge: "
            "share the model folder itself"
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    spec, model = blueprint.spec, _merged(blueprint)
    # What a class inherits would describe the code of its parent.
    is_described = "export" in vars(blueprint.kind)
    exported = blueprint.scorer.export(model, spec.list_size) if is_described else Export()
    if exported.warning:
        log.warning(exported.warning)
    card = model_card(folder.name, blueprint, provenance, exported)
    files = {**exported.files, "README.md": card}
    spec = replace(spec, base_model=public_name(spec), adapter=False, quantization=None)
    save_model(folder, model.to(dtype), blueprint.tokenizer, spec, files=files)


def _merged(blueprint: Blueprint) -> Any:
    """In fp32, so that the sum is rounded once at most."""
    spec = blueprint.spec
    as_trained = spec.quantization and spec.precision == "bf16-mixed"
    hardware = Hardware.choose("cpu", "bf16-mixed" if as_trained else "32-true")
    model: Any = blueprint.base.load_weights(hardware, spec.quantization)
    if getattr(model, "is_quantized", False):
        try:
            model.dequantize()  # The adapter was fitted to the rounded weights.
        except NotImplementedError as error:
            raise InputError(f"Cannot merge into {blueprint.base.name}: {error}") from error
    model.float()
    if blueprint.adapter:
        model = load_adapter(model, blueprint.adapter).merge_and_unload()
    return model.eval()
