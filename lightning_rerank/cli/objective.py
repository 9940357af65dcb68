"""From the keys under `loss` to an Objective."""

import inspect
import logging
from functools import partial
from typing import Any

from msgspec.structs import replace

from lightning_rerank.cli.loss_source import locate
from lightning_rerank.errors import InputError
from lightning_rerank.losses import Loss, Objective, PairLoss, Propensity
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.settings.scorer import GenerateSettings, SetSettings
from lightning_rerank.settings.training import LossSettings

log = logging.getLogger(__name__)


def build_objective(node: dict[str, Any], settings: RunSettings) -> tuple[Objective, RunSettings]:
    """Also returns the settings with whatever cannot apply to this objective turned off."""
    loss = settings.loss
    extras = node.pop("plus")
    terms = {"rank": _term(node, "loss")}
    for name, extra in extras.items():
        if extra.pop("propensity", None):
            raise InputError(f"loss.plus.{name}: IPS weights the whole sum; set loss.propensity")
        loss = replace(loss, lm_weight=loss.lm_weight + extra.pop("lm_weight", 0))
        terms[f"plus_{name}"] = _term(extra, f"loss.plus.{name}")

    if isinstance(settings.scorer, GenerateSettings):
        log.info("The ranking loss and IPS are off: scorer=generate learns from the LM term alone.")
        terms = {"rank": (0.0, lambda scores, _: scores.sum())}  # Logs keep their columns.
        loss = replace(loss, propensity=None, lm_weight=loss.lm_weight or 1.0)
    if isinstance(settings.scorer, SetSettings) and (loss.propensity or loss.lm_weight):
        log.info("IPS and the LM term are off: the set scorer has no positions and no answer.")
        loss = replace(loss, propensity=None, lm_weight=0.0)
    if loss.propensity and not any(isinstance(term, PairLoss) for _, term in terms.values()):
        log.info("IPS is off: it weights pairs, and this loss is not a PairLoss.")
        loss = replace(loss, propensity=None)
    return Objective(terms, _propensity(loss, settings.data.list_size)), replace(
        settings, loss=loss
    )


def _term(node: dict[str, Any], key: str) -> tuple[float, Loss]:
    weight = node.pop("weight", 1.0)
    if not isinstance(weight, int | float) or not 0 <= weight < float("inf"):
        raise InputError(f"{key}.weight must be a number, at least 0")
    target = locate(node.pop("_target_", ""), key)
    is_class = inspect.isclass(target)
    try:
        inspect.signature(target).bind(*(() if is_class else ("scores", "targets")), **node)
        return weight, target(**node) if is_class else partial(target, **node)
    except (TypeError, InputError) as error:
        raise InputError(f"{key}: {error}") from error


def _propensity(loss: LossSettings, list_size: int) -> Propensity | None:
    if loss.propensity is None:
        return None
    ips = loss.ips
    propensity = Propensity(list_size, smoothing=ips.smoothing, decay=ips.decay, clip=ips.clip)
    if loss.propensity not in ("online", "offline"):
        propensity.load(loss.propensity)
    return propensity
