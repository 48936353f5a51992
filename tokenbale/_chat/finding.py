"""Finds the chat template of a run, and the variables that it is rendered with."""

import os
from dataclasses import dataclass
from typing import Any

from tokenbale._base import limits
from tokenbale._base.errors import DataError, UsageError
from tokenbale._chat.rendering.template import FIX
from tokenbale._model import records
from tokenbale._model.config import ChatRecord
from tokenbale._storage import storage
from tokenbale._tokenizers.companions import CONFIG, Companions
from tokenbale._tokenizers.hub_models import Snapshot, parse_reference
from tokenbale._tokenizers.tokenizer import Tokenizer

TEMPLATE_BYTES = 256 << 10
TOOL_TEMPLATE = "tool_use_template"  # its key among a record's variables
_FILE_EXTENSIONS = (".jinja", ".jinja2", ".j2", ".json", ".txt")


@dataclass(frozen=True)
class TemplateSource:
    where: str
    default: str
    tool_use: str | None = None  # a few models have a second template for conversations with tools


def find_template(tokenizer: Tokenizer, name: str | None) -> TemplateSource:
    """Return the template in the file, folder or Hub model `name`. Without a name, return the tokenizer's own."""
    if name is None:
        found = _of_model(tokenizer.companions or Companions(), tokenizer.record.name)
        if found is None:
            raise UsageError(
                f"The source holds conversations, but the tokenizer {tokenizer.record.name} has no chat template. "
                "Give a template file or a chat model with --chat-template."
            )
        return found
    if "{%" in name or "{{" in name:
        raise UsageError("--chat-template takes a file or a model. Save the template in a file, and give its path.")
    name = name.strip()
    reference = parse_reference(name)
    path = storage.absolute(name)
    is_hub_page = reference is not None and storage.is_remote(name)
    file = None if is_hub_page else storage.stat(path)
    if file is not None:
        limits.check_size(file.path, "the chat template", file.size, limits.TOKENIZER_BYTES, FIX)
        found = _of_file(bytes(storage.read(file.path).to_pybytes()), file.path)
    elif not is_hub_page and (os.path.isdir(path) or storage.is_remote(path)):
        found = _of_model(Companions(lambda companion: storage.join(path, companion)), path)
    elif reference is not None and not name.lower().endswith(_FILE_EXTENSIONS):
        found = _of_model(Companions(Snapshot.resolve(*reference).locate), name)
    else:
        raise UsageError(f"--chat-template {name}: there is no such file or folder, and it is not a Hub id.")
    if found is None:
        raise UsageError(f"--chat-template {name}: it holds no chat template. Give a .jinja file or a chat model.")
    return found


def from_record(record: ChatRecord) -> tuple[TemplateSource, dict[str, str]]:
    """Return the template that a dataset was made with, and the special tokens that it printed."""
    where = "the dataset's tokenbale.json"
    for_tools = record.variables.get(TOOL_TEMPLATE)
    default = _text(record.template.encode(errors="surrogatepass"), where)
    tool_use = None if for_tools is None else _text(for_tools.encode(errors="surrogatepass"), where)
    tokens = {name: value for name, value in record.variables.items() if name.endswith("_token")}
    return TemplateSource(where, default, tool_use), tokens


def token_variables(tokenizer: Tokenizer) -> dict[str, str]:
    """Return the special tokens that a template knows by name, such as `eos_token`."""
    variables = {}
    for name, number in (("bos_token", tokenizer.record.bos), ("eos_token", tokenizer.record.eos)):
        if number is not None:
            variables[name] = tokenizer.token(number) or ""
    companions = tokenizer.companions or Companions()
    config = companions.settings(CONFIG)
    extra = config.get("extra_special_tokens")
    named = companions.settings("special_tokens_map.json") | (extra if isinstance(extra, dict) else {}) | config
    for name, token in named.items():
        content = token.get("content") if isinstance(token, dict) else token
        if name.endswith("_token") and isinstance(content, str):
            variables[name] = content
    return variables


def _of_model(companions: Companions, where: str) -> TemplateSource | None:
    data = companions.read("chat_template.jinja")
    if data is not None:
        for_tools = companions.read("additional_chat_templates/tool_use.jinja")
        return TemplateSource(where, _text(data, where), None if for_tools is None else _text(for_tools, where))
    return _of_settings(companions.settings(CONFIG), where) or _of_settings(
        companions.settings("chat_template.json"), where
    )


def _of_file(data: bytes, where: str) -> TemplateSource | None:
    if where.lower().endswith(".json"):
        return _of_settings(records.parse_json(data, where, FIX), where)
    return TemplateSource(where, _text(data, where))


def _of_settings(settings: Any, where: str) -> TemplateSource | None:
    value = settings.get("chat_template") if isinstance(settings, dict) else None
    if not value:
        return None
    if isinstance(value, list):
        value = {str(item.get("name")): item.get("template") for item in value if isinstance(item, dict)}
    named = value if isinstance(value, dict) else {"default": value}
    texts = {
        name: _text(text.encode(errors="surrogatepass"), where) for name, text in named.items() if isinstance(text, str)
    }
    if "default" not in texts:
        raise DataError(where, "none of its chat templates is named 'default'", "Give one with --chat-template FILE.")
    return TemplateSource(where, texts["default"], texts.get("tool_use"))


def _text(data: bytes, where: str) -> str:
    limits.check_size(where, "the chat template", len(data), TEMPLATE_BYTES, FIX)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise DataError(where, "the chat template is not UTF-8 text", "Save it as UTF-8.")
    return text.replace("\r\n", "\n")  # jinja2 does this too, and the recorded template should not depend on it
