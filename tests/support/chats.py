"""Conversations, small chat templates, and a way to see a mask."""

import json
from itertools import groupby

import numpy as np
import pyarrow as pa

from support.tokenizers import write_tokenizer
from tokenbale._chat.columns import conversation_columns
from tokenbale._chat.encoder import make_encoder
from tokenbale._model.columns import JSON_TEXT
from tokenbale._tokenizers.finding import find_tokenizer

MARKERS = ("<|im_start|>", "<|im_end|>")
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def system(content):
    return {"role": "system", "content": content}


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **others):
    return {"role": "assistant", "content": content, **others}


def tool(content, number=0):
    return {"role": "tool", "content": content, "name": "forecast", "tool_call_id": f"call{number:05}"}


def call(arguments, number=0):
    return {"type": "function", "id": f"call{number:05}", "function": {"name": "forecast", "arguments": arguments}}


def write_chat_model(folder, template=CHATML, family="BPE", added=MARKERS, **options):
    """Write a tokenizer with a chat template into `folder`, and return the folder."""
    folder = write_tokenizer(folder, family, added=added, **options)
    (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
    return folder


def encoder_of(folder, **options):
    return make_encoder(find_tokenizer(str(folder), None), **options)


def table_of(rows):
    """A table whose every column is JSON text. A row is a record, or just its messages."""
    records = [row if isinstance(row, dict) else {"messages": row} for row in rows]
    names = dict.fromkeys(name for record in records for name in record)
    columns = [[json.dumps(record[name]) if name in record else None for record in records] for name in names]
    return pa.table(columns, pa.schema([pa.field(name, pa.string(), metadata={JSON_TEXT: b"1"}) for name in names]))


def encode(encoder, rows, skip_broken=False):
    table = rows if isinstance(rows, pa.Table) else table_of(rows)
    columns = conversation_columns(table.schema, None)
    return encoder.encode(table, columns, lambda row: f"chats.jsonl, line {row + 1}", skip_broken)


def with_brackets(tokenizer, ids, trained):
    """The text of the tokens, with the trained stretches between ⟦ and ⟧."""
    data = b""
    for is_trained, pairs in groupby(zip(ids, trained, strict=True), key=lambda pair: bool(pair[1])):
        text = tokenizer.token_bytes.take(np.array([number for number, _ in pairs], np.int64)).values.tobytes()
        data += "⟦".encode() + text + "⟧".encode() if is_trained else text
    return data.decode()


def shown(encoder, row):
    encoded = encode(encoder, row if isinstance(row, pa.Table) else [row])
    return with_brackets(encoder.tokenizer, encoded.ids.values, encoded.trained)
