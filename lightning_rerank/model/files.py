"""The files that make up a model, as opposed to the notes that lie beside them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lightning_rerank.basis import digest
from lightning_rerank.disk import file_digest

SPEC_FILE = "reranker.json"

_PATTERNS = (
    *(SPEC_FILE, "config.json", "generation_config.json", "adapter_config.json"),
    *("*.safetensors", "pytorch_model*.bin", "*.index.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "vocab.txt", "merges.txt", "tekken.json", "*.model", "*.tiktoken"),
    *("chat_template.jinja", "chat_template.json"),
)


def model_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in _PATTERNS for file in folder.glob(pattern) if file.is_file())


def model_version(name: str | Path, revision: str | None = None) -> str:
    """Changes when the model does. It is a hub model's commit, or a digest of a folder's files."""
    if revision:
        return revision
    files = model_files(Path(name).expanduser())
    with ThreadPoolExecutor() as threads:  # A large model has many shards.
        return digest([file.name for file in files], list(threads.map(file_digest, files)))
