"""Finding a trained model: a run's `model` folder or an export, on disk or on the hub."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from transformers.utils import cached_file

from lightning_rerank.errors import InputError, first_line
from lightning_rerank.model.adapter import ADAPTER_FILES
from lightning_rerank.model.files import SPEC_FILE
from lightning_rerank.model.loading import BaseModel
from lightning_rerank.model.saving import RerankerSpec, read_spec

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?")
_WITHOUT_SPEC = (
    "A model that was trained elsewhere needs its prompt: use model.name= with scorer.template=, "
    "or Reranker.from_pretrained(name, scorer=..., template=...)."
)


def has_spec(name: str | Path) -> bool:
    """Whether it is one of our models, in a folder or on the hub."""
    path, on_hub = Path(name).expanduser(), _HUB_NAME.fullmatch(str(name))
    if on_hub and not path.exists():
        with suppress(OSError):
            return bool(cached_file(on_hub[1], SPEC_FILE, revision=on_hub[2]))
    return (path / SPEC_FILE).is_file()


class ModelFolder(NamedTuple):
    path: Path
    """It holds reranker.json, and the adapter if there is one."""
    spec: RerankerSpec
    name: str
    """The path again, or the hub's name."""
    revision: str | None = None

    @classmethod
    def find(cls, name: str | Path) -> Self:
        """A path that exists comes before a hub name, which may end in `@revision`."""
        path = Path(name).expanduser()
        if isinstance(name, str) and not path.exists() and (on_hub := _HUB_NAME.fullmatch(name)):
            return cls._download(*on_hub.groups())
        if (path / "config.json").is_file() and not (path / SPEC_FILE).exists():
            raise InputError(f"{path} has no {SPEC_FILE}. {_WITHOUT_SPEC}")
        return cls(path, read_spec(path), str(path))

    @classmethod
    def _download(cls, name: str, revision: str | None) -> Self:
        try:
            # The cache keeps each commit's files in a folder of that name.
            path = Path(str(cached_file(name, SPEC_FILE, revision=revision))).parent
            spec = read_spec(path)
            for file in ADAPTER_FILES if spec.adapter else ():
                cached_file(name, file, revision=path.name)
        except OSError as error:
            reason = first_line(error)
            hint = f" {_WITHOUT_SPEC}" if SPEC_FILE in reason else ""
            raise InputError(f"{name} is not a folder, and on the hub: {reason}{hint}") from error
        return cls(path, spec, name, path.name)

    def weights(self) -> BaseModel:
        """An adapter needs its base model. An export or a full fine-tuning has all the weights."""
        if self.spec.adapter or not self.spec.has_weights:
            return BaseModel.find(self.spec.base_model, self.spec.revision)
        return BaseModel.find(self.name, self.revision)
