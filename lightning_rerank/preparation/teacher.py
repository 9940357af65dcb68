"""Finding the model that labels lists. This imports torch."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from transformers.utils import cached_file

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.model.files import SPEC_FILE, model_version
from lightning_rerank.model.folder import ModelFolder
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.loading import BaseModel
from lightning_rerank.model.saving import read_spec
from lightning_rerank.preparation.cross_encoder import CrossEncoder
from lightning_rerank.preparation.teacher_labels import Teacher
from lightning_rerank.ranking.reranker import Reranker
from lightning_rerank.scorers.scorer import score_lists


def load_teacher(name: str, device: str, precision: str) -> Teacher:
    """One of our models or a cross-encoder, from a folder or the hub."""
    if spec := _find(name, SPEC_FILE):
        hardware = ModelFolder.find(name).weights().choose_hardware(device, precision)
        reranker = Reranker.from_pretrained(name, device=device, precision=hardware.precision)
        version, saved = _version(spec.parent, hardware), read_spec(spec.parent)
        if not saved.revision and (saved.adapter or not saved.has_weights):
            version += model_version(saved.base_model)  # A folder, which may change under it.
        return Teacher(name, version, partial(_score, reranker), partial(_only_orders, reranker))
    if not (config := _find(name, "config.json")):
        raise InputError(f"--teacher {name}: no such model, in a folder or on the hub")
    base = BaseModel.find(name)
    architectures = base.config.architectures or []
    if not any(each.endswith("ForSequenceClassification") for each in architectures):
        raise InputError(
            f"--teacher {name} is neither a cross-encoder (a sequence classifier) "
            f"nor a trained reranker (a folder with {SPEC_FILE})"
        )
    hardware = base.choose_hardware(device, precision)
    score = CrossEncoder(base, hardware)
    return Teacher(name, _version(config.parent, hardware), score)


def _find(name: str, file: str) -> Path | None:
    try:
        found = cached_file(Path(name).expanduser(), file)
    except (OSError, ValueError):
        return None
    return Path(found) if found else None


def _version(folder: Path, hardware: Hardware) -> str:
    """A model that was trained again in the same folder is another teacher."""
    files = (file for name in ("*.safetensors", "*.bin", SPEC_FILE) for file in folder.glob(name))
    written = [file.stat().st_mtime_ns for file in sorted(files)]
    return f"{folder.resolve()} {written} {hardware.precision}"


def _score(reranker: Reranker, lists: Sequence[RankingList]) -> list[list[float]]:
    results = reranker.method.rerank(lists, partial(score_lists, reranker.scorer))
    return [
        [score for _, score in sorted(zip(ranked.order, ranked.scores, strict=True))]
        for ranked in results
    ]


def _only_orders(reranker: Reranker, ranking: RankingList) -> bool:
    """That depends on the schedule and the list's length, so a dry run tells."""
    (ranked,) = reranker.method.rerank([ranking], lambda lists: [[0.0] * len(r) for r in lists])
    return len(ranking) > 0 and not ranked.from_model
