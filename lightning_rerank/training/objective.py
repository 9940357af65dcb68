"""From a loss as users give it, or the keys under `loss`, to an Objective."""

import logging
from collections.abc import Mapping
from typing import Any

import yaml
from msgspec import to_builtins
from msgspec.structs import replace

from lightning_rerank import losses
from lightning_rerank.errors import InputError
from lightning_rerank.losses import Loss, Objective, PairLoss, Propensity
from lightning_rerank.plugins import Plugin, is_ours
from lightning_rerank.scorers import Scorer
from lightning_rerank.settings.base import CONF, parse_settings
from lightning_rerank.settings.run import LossSettings

DEFAULT_LOSS = "first_ips"
GivenLoss = str | Mapping[str, Any] | Loss

log = logging.getLogger(__name__)


class LossRecipe:
    """`description` is plain values, from which our own losses can be made again."""

    def __init__(self, given: GivenLoss, overrides: Mapping[str, Any]) -> None:
        keys = _as_keys(given) | dict(overrides)
        own = {key: keys.pop(key) for key in LossSettings.__struct_fields__ if key in keys}
        self.settings = parse_settings(own, LossSettings, "loss")
        extras = {name: _as_keys(each) for name, each in keys.pop("plus", {}).items()}
        self._terms = {"rank": _term(keys, "loss")}
        for name, extra in extras.items():
            if extra.pop("propensity", None):
                raise InputError(
                    f"loss.plus.{name}: IPS weights the whole sum; set loss.propensity"
                )
            self.settings.lm_weight += extra.pop("lm_weight", 0)
            self._terms[f"plus_{name}"] = _term(extra, f"loss.plus.{name}")
        rank, *others = (each.description | {"weight": w} for w, each in self._terms.values())
        plus = dict(zip(extras, others, strict=True))
        self.description = rank | to_builtins(self.settings) | {"plus": plus}

    def build(self, scorer: Scorer, list_size: int) -> Objective:
        """Whatever cannot apply to this scorer or these losses is turned off in `settings`."""
        terms: dict[str, tuple[float, Loss]] = {}
        for name, (weight, plugin) in self._terms.items():
            if plugin.instance is None:
                raise Plugin.missing("loss", plugin.description["_target_"])
            terms[name] = weight, plugin.instance
        loss = self.settings
        if scorer.only_orders:
            log.info("The ranking loss and IPS are off: this scorer learns from the LM term alone.")
            terms = {"rank": (0.0, _nothing)}  # Logs keep their columns.
            loss = replace(loss, propensity=None, lm_weight=loss.lm_weight or 1.0)
        if loss.lm_weight and not scorer.has_answer:
            log.info("The LM term is off: this scorer has no answer.")
            loss = replace(loss, lm_weight=0.0)
        if loss.propensity and scorer.order_free:
            log.info("IPS is off: this scorer has no positions.")
            loss = replace(loss, propensity=None)
        if loss.propensity and not any(isinstance(term, PairLoss) for _, term in terms.values()):
            log.info("IPS is off: it weights pairs, and this loss is not a PairLoss.")
            loss = replace(loss, propensity=None)
        self.settings = loss
        return Objective(terms, _propensity(loss, list_size))


def _as_keys(given: GivenLoss) -> dict[str, Any]:
    if not isinstance(given, str):
        return dict(given) if isinstance(given, Mapping) else {"_target_": given}
    files = {file.stem: file for file in (CONF / "loss").glob("*.yaml") if file.stem != "custom"}
    if given not in files:
        raise InputError(f"loss must be a callable or one of {', '.join(sorted(files))}")
    return dict(yaml.safe_load(files[given].read_bytes()))


def _term(keys: dict[str, Any], key: str) -> tuple[float, Plugin]:
    weight, target = keys.pop("weight", 1.0), keys.pop("_target_", None)
    if not isinstance(weight, int | float) or not 0 <= weight < float("inf"):
        raise InputError(f"{key}.weight must be a number, at least 0")
    if isinstance(target, str):
        if not is_ours(target):  # A checkpoint's. Only training on from it needs the code.
            return weight, Plugin(None, {"_target_": target} | keys)
        if (name := target.rpartition(".")[2]) not in losses.__all__:
            raise InputError(f"{key}._target_: cannot import {target!r}")
        target = getattr(losses, name)
    if not callable(target):
        raise InputError(f"{key} must be a name, a callable, or keys with a _target_")
    return weight, Plugin.create(target, keys, key)


def _nothing(scores: Any, _: Any) -> Any:
    return scores.sum()


def _propensity(loss: LossSettings, list_size: int) -> Propensity | None:
    if loss.propensity is None:
        return None
    ips = loss.ips
    propensity = Propensity(list_size, smoothing=ips.smoothing, decay=ips.decay, clip=ips.clip)
    if loss.propensity not in ("online", "offline"):
        propensity.load(loss.propensity)
    return propensity
