"""`checkpoint=`: a model folder brings its own base model, scorer and adapter."""

from pathlib import Path

import msgspec
from omegaconf import DictConfig, OmegaConf, open_dict

from lightning_rerank.cli.config import typed_keys
from lightning_rerank.cli.interpolation import escaped
from lightning_rerank.errors import InputError
from lightning_rerank.plugins import Plugin
from lightning_rerank.scorers import make_scorer


def adopt_checkpoint(config: DictConfig) -> None:
    """Puts the folder's settings into `config`, and refuses overrides that contradict them."""
    if not config.checkpoint:
        return
    # This imports torch, which takes seconds.
    from lightning_rerank.model.adapter import read_lora_settings
    from lightning_rerank.model.folder import ModelFolder

    folder, typed = str(config.checkpoint), typed_keys()
    saved = ModelFolder.find(folder)
    spec = saved.spec
    given, name = config.copy(), str(config.model.name)
    if "_target_" in (scorer := dict(spec.scorer)):  # Only the user's word makes us import it.
        supplied = str(config.scorer.get("_target_", ""))
        if supplied.rpartition(".")[2] != scorer["_target_"].rpartition(".")[2]:
            raise Plugin.missing("scorer", scorer["_target_"])
        scorer["_target_"], typed = supplied, typed - {"scorer"}
    else:
        scorer = make_scorer(scorer).describe()  # With the keys that came after it was saved.
    with open_dict(config):
        config.scorer = escaped(scorer)
        config.model.name = escaped(spec.base_model)
        if "model.quantization" not in typed:
            config.model.quantization = spec.quantization
        if spec.adapter:
            config.model.lora = escaped(msgspec.to_builtins(read_lora_settings(saved.path)))

    same_base = spec.base_model in (name, str(Path(name).expanduser().resolve()))
    if typed & {"model", "model.name"} and not same_base:
        raise InputError(f"{folder} has its own base model: drop model=")
    for prefix, part in (("scorer", "scorer and prompt"), ("model.lora", "adapter")):
        for key in sorted(key for key in typed if key.startswith(prefix)):
            compared = "scorer.name" if key == "scorer" else key
            if OmegaConf.select(given, compared) != OmegaConf.select(config, compared):
                raise InputError(f"{folder} has its own {part}: drop {key}=")
