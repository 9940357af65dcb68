"""What a model expects around the user's turn."""

from jinja2 import TemplateError
from msgspec import Struct
from transformers import PreTrainedTokenizerBase

from lightning_rerank.errors import InputError
from lightning_rerank.settings.scorer import PromptSettings

_TURN = "<<turn>>"


class ChatFrame(Struct, frozen=True):
    """Saved as text with the model, because some chat templates print today's date."""

    opening: str
    closing: str


def chat_frame(tokenizer: PreTrainedTokenizerBase, prompt: PromptSettings) -> ChatFrame:
    """It opens with BOS if the tokenizer adds one, as some templates (Zephyr's) rely on that."""
    adds_bos = tokenizer.encode("a")[0] == tokenizer.bos_token_id
    bos = tokenizer.bos_token if adds_bos else ""
    if not (prompt.chat and tokenizer.chat_template):
        return ChatFrame(bos + (f"{prompt.system}\n\n" if prompt.system else ""), "")

    messages = [{"role": "system", "content": prompt.system}] if prompt.system else []
    messages.append({"role": "user", "content": _TURN})
    try:
        text = tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
    except TemplateError as error:
        raise InputError(
            f"The model's chat template refuses the prompt ({error}): "
            "set scorer.prompt.system=null or scorer.prompt.chat=false"
        ) from error
    opening, _, closing = str(text).partition(_TURN)
    return ChatFrame(opening if bos in opening else bos + opening, closing)
