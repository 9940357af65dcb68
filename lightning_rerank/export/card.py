"""The model card. It shows users' text as text, and no path of the machine that it was made on."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import yaml
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.model.saving import RerankerSpec
from lightning_rerank.scorers import Export
from lightning_rerank.scorers.blueprint import Blueprint

_DATASET = re.compile(r"irds:.*|hf:\w[\w.-]*/\w[\w.-]*(:.*)?")
_EXAMPLE = RankingList("", "QUERY", (Candidate("", "FIRST TEXT"), Candidate("", "SECOND TEXT")))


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
