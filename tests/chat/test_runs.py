"""Conversations through the commands, from a file to the rows, the report and the card."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenbale
from support.chats import CHATML, assistant, call, tool, user, with_brackets, write_chat_model
from support.corpora import published, read_rows, read_table, write_jsonl
from tokenbale import DataError, UsageError
from tokenbale._tokenizers.finding import find_tokenizer

ONE = {"messages": [user("Hi"), assistant("Hello")]}
TWO = {"messages": [user("A"), assistant("B"), user("C"), assistant("D")]}
ONE_SHOWN = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n⟦Hello<|im_end|>⟧\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_chat_model(tmp_path_factory.mktemp("runs") / "model", eos="<|im_end|>")


@pytest.fixture
def chats(tmp_path):
    return write_jsonl(tmp_path / "chats.jsonl", [ONE, TWO])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def shown(model):
    """Each row of a dataset as text, with its trained parts marked."""
    tokenizer = find_tokenizer(str(model), None)
    return lambda folder: [
        with_brackets(tokenizer, row["input_ids"], [label != -100 for label in row["labels"]])
        for row in read_table(folder).to_pylist()
    ]


def notes(report):
    return " ".join(report.notes)


def test_a_pack_has_whole_conversations_and_no_padding(chats, out, model, shown):
    report = tokenbale.pack(chats, out, tokenizer=model)
    (row,) = read_table(out).to_pylist()
    assert list(row) == ["input_ids", "labels", "seq_lengths"]
    assert (len(row["seq_lengths"]), sum(row["seq_lengths"])) == (2, len(row["input_ids"]))
    assert shown(out)[0].startswith(ONE_SHOWN) and report.ledger["added"] == 0
    trained = sum(label != -100 for label in row["labels"])
    assert report["trained_tokens"] == trained
    assert f"computed on {trained} tokens" in (out / "README.md").read_text(encoding="utf-8")
    assert "[[Hello<|im_end|>]]" in str(tokenbale.inspect(out, row=0))
    assert tokenbale.verify(out).ok and tokenbale.inspect(out, consumer="trl").ok
    assert json.dumps(CHATML) in (out / "tokenbale.json").read_text(encoding="utf-8")


@pytest.mark.parametrize("consumer", [{}, {"consumer": "trl"}])
@pytest.mark.parametrize(("strategy", "rows"), [("single", 2), ("best-fit", 1)])
def test_no_short_conversation_is_dropped_or_padded_unasked(chats, out, model, strategy, rows, consumer):
    report = tokenbale.pack(chats, out, tokenizer=model, strategy=strategy, **consumer)
    assert (report.rows, report.ledger["added"], report.ledger["dropped"]) == (rows, 0, 0)


def test_a_system_column_that_is_not_used_is_named(tmp_path, out, model):
    source = write_jsonl(tmp_path / "system.jsonl", [ONE | {"system": "Be brief."}])
    assert "'system' is not part of the conversations" in notes(tokenbale.convert(source, out, tokenizer=model))


@pytest.mark.parametrize("options", [{"tail": "pad"}, {"pad": 0}])
def test_padding_is_added_when_asked_for_and_is_not_trained(chats, out, model, options):
    tokenbale.pack(chats, out, tokenizer=model, length=100, **options)
    (row,) = read_table(out).to_pylist()
    assert row["labels"][sum(row["seq_lengths"]) :] == [-100] * (100 - sum(row["seq_lengths"]))


@pytest.mark.parametrize(
    "record",
    [
        ONE,
        {"messages": json.dumps(ONE["messages"])},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]},
        {"prompt": "Hi", "completion": "Hello"},
        {"prompt": [user("Hi")], "completion": [assistant("Hello")]},
    ],
)
def test_each_shape_converts_to_one_row(record, tmp_path, new_folder, model, shown):
    pq.write_table(pa.Table.from_pylist([record] * 2), tmp_path / "chats.parquet")
    for source in (write_jsonl(tmp_path / "chats.jsonl", [record] * 2), tmp_path / "chats.parquet"):
        tokenbale.convert(source, out := new_folder(), tokenizer=model)
        assert shown(out) == [ONE_SHOWN] * 2


def test_the_arguments_of_tool_calls_stay_as_they_were_written(tmp_path, out, model, shown):
    arguments = [{"a": 1, "b": "2020-01-01"}, {"b": "2020-01-02", "a": 1.5, "c": None}]
    records = [{"messages": [user("Q"), assistant(None, tool_calls=[call(item)]), tool("R")]} for item in arguments]
    tokenbale.convert(write_jsonl(tmp_path / "chats.jsonl", records), out, tokenizer=model)
    for text, item in zip(shown(out), arguments, strict=True):
        assert f'⟦{{"name": "forecast", "arguments": {json.dumps(item)}}}<|im_end|>⟧' in text


@pytest.mark.parametrize(("train_on", "stretches"), [("assistant", 2), ("last", 1), ("all", 1)])
def test_train_on(chats, out, model, shown, train_on, stretches):
    tokenbale.convert(chats, out, tokenizer=model, train_on=train_on)
    assert (shown(out)[1].count("⟦"), shown(out)[1].startswith("⟦")) == (stretches, train_on == "all")


def test_a_text_column_wins_and_the_note_names_the_other(tmp_path, new_folder, model, shown):
    source = write_jsonl(tmp_path / "both.jsonl", [ONE | {"text": "Hi Hello"}])
    assert "--column messages" in notes(tokenbale.convert(source, as_text := new_folder(), tokenizer=model))
    assert "labels" not in read_table(as_text).column_names
    tokenbale.convert(source, out := new_folder(), tokenizer=model, column="messages")
    assert shown(out) == [ONE_SHOWN]


def test_strings_under_the_name_messages_stay_text_unless_they_hold_messages(tmp_path, new_folder, model, shown):
    (source := tmp_path / "chats.csv").write_text("messages\n[Hi] Hello\n", encoding="utf-8")
    tokenbale.convert(source, as_text := new_folder(), tokenizer=model)
    assert read_table(as_text).column_names == ["input_ids"]
    quoted = json.dumps(ONE["messages"]).replace('"', '""')
    source.write_text(f'messages\n"{quoted}"\n[Hi]\n', encoding="utf-8")
    report = tokenbale.convert(source, out := new_folder(), tokenizer=model, on_error="skip")
    assert shown(out) == [ONE_SHOWN] and "its 'messages' is not valid JSON" in str(report)


def test_old_ids_and_labels_beside_conversations_are_named(tmp_path, new_folder, model, shown):
    with_ids = write_jsonl(tmp_path / "ids.jsonl", [ONE | {"input_ids": [5]}])
    assert "add --column messages" in notes(tokenbale.convert(with_ids, new_folder(), tokenizer=model))
    with_tags = write_jsonl(tmp_path / "tags.jsonl", [ONE | {"labels": ["polite"]}])
    assert "replaces the column 'labels'" in notes(tokenbale.convert(with_tags, out := new_folder(), tokenizer=model))
    assert shown(out) == [ONE_SHOWN]


def test_a_malformed_conversation_is_named_or_listed(tmp_path, out, model):
    records = [ONE | {"id": 0}, {"messages": [{"role": "user"}], "id": 1}, {"messages": [user("Hi")], "id": 2}]
    source = write_jsonl(tmp_path / "chats.jsonl", records)
    with pytest.raises(DataError, match=r"chats.jsonl, line 2: in message 1 of 'messages', there is no 'content'"):
        tokenbale.convert(source, out, tokenizer=model)
    report = tokenbale.convert(source, out, tokenizer=model, on_error="skip")
    assert "chats.jsonl, line 2" in str(report) and read_rows(out, column="id") == [0, 2]
    assert "Nothing is trained in 1 of the 2 conversations" in notes(report)


def test_a_long_conversation_stops_the_run_with_the_length_that_fits(chats, new_folder, model):
    tokenbale.convert(chats, rows := new_folder(), tokenizer=model)
    short, long = map(len, read_rows(rows))
    with pytest.raises(DataError, match=f"1 document is longer .* --length {long} would fit them all"):
        tokenbale.pack(chats, new_folder(), tokenizer=model, length=short)
    for too_long, written in (("drop", short), ("truncate", 2 * short), ("split", short + long)):
        report = tokenbale.pack(chats, new_folder(), tokenizer=model, length=short, too_long=too_long)
        assert (report.ledger["read"], report.ledger["written"]) == (short + long, written)


@pytest.mark.parametrize("options", [{"eos": 1}, {"eos": "auto"}, {"bos": "auto"}])
def test_separators_are_refused_and_not_ignored(chats, out, model, options):
    with pytest.raises(UsageError, match="The chat template supplies the separators"):
        tokenbale.pack(chats, out, tokenizer=model, **options)


@pytest.mark.parametrize("options", [{"to": "megatron"}, {"consumer": "nanotron"}])
def test_a_target_that_would_ignore_the_mask_is_refused(chats, out, model, options):
    with pytest.raises(UsageError, match="says which tokens are trained"):
        tokenbale.pack(chats, out, tokenizer=model, **options)
    assert tokenbale.pack(chats, out, tokenizer=model, train_on="all", **options)["trained_tokens"] is None


@pytest.mark.parametrize("with_text", [False, True])
def test_packing_again_after_unpack_gives_the_same_rows(chats, tmp_path, new_folder, model, with_text):
    sources = [chats, write_jsonl(tmp_path / "text.jsonl", [{"text": "the water"}])] if with_text else chats
    tokenbale.pack(sources, first := new_folder(), tokenizer=model)
    tokenbale.unpack(first, documents := new_folder())
    tokenbale.pack(documents, second := new_folder())
    assert read_table(second).to_pylist() == read_table(first).to_pylist()


def test_an_addition_uses_the_recorded_template(chats, tmp_path, out, model, shown):
    own = shutil.copytree(model, tmp_path / "own")
    (own / "chat_template.jinja").write_text(CHATML.replace("<|im_end|>", "{{ eos_token }}"), encoding="utf-8")
    tokenbale.pack(chats, out, tokenizer=own, train_on="last")
    shutil.rmtree(own)
    more = write_jsonl(tmp_path / "more.jsonl", [{"messages": TWO["messages"][:2] + ONE["messages"]}])
    (tmp_path / "other.jinja").write_text(CHATML + "!", encoding="utf-8")
    with pytest.raises(UsageError, match="another chat template"):
        tokenbale.pack(more, out, append=True, chat_template=tmp_path / "other.jinja")
    tokenbale.pack(more, out, append=True)
    assert shown(out)[1].endswith(f"B<|im_end|>\n{ONE_SHOWN}") and tokenbale.verify(out).ok


def test_any_number_of_workers_and_load_give_the_same_rows(tmp_path, new_folder, model, small_parts):
    records = [{"messages": [user("a " * (n % 7)), assistant(f"{n % 30}")], "id": n} for n in range(60)]
    for number in range(3):
        write_jsonl(tmp_path / "chats" / f"{number}.jsonl", records[number::3])
    options = {"tokenizer": model, "shuffle": True, "dedup": True, "where": "id > 4"}
    folders = [new_folder(), new_folder()]
    for workers, folder in zip((1, 3), folders, strict=True):
        tokenbale.pack(tmp_path / "chats", folder, length=64, workers=workers, **options)
    assert published(folders[0]) == published(folders[1])
    loaded = tokenbale.load(tmp_path / "chats", "packed-64", "train", cache_dir=new_folder(), **options)
    assert list(loaded) == read_table(folders[0]).to_pylist()


def _with_calls():
    """Conversations whose tool calls and tools share no struct: they differ in keys, order and types of numbers."""
    arguments = [{"days": 1, "city": "Bonn", "unit": None}, {"city": "Rome", "days": 1.5}]
    return [
        {
            "messages": [user("Rain?"), assistant("", tool_calls=[call(given)])],
            "tools": [{"name": "forecast", "parameters": {"properties": {name: {"type": "string"}}}}],
        }
        for given, name in zip(arguments, ("city", "town"), strict=True)
    ]


@pytest.mark.parametrize("kind", ["dicts", "table", "parquet", "arrow"])
def test_tools_and_calls_are_printed_as_they_were_given(kind, tmp_path, out, model, shown):
    rows = source = _with_calls()
    if kind != "dicts":
        if not hasattr(pa, "json_"):
            pytest.skip("this pyarrow has no JSON type")
        # `datasets` stores objects of varying shape like this.
        messages = pa.array([list(map(json.dumps, row["messages"])) for row in rows]).cast(pa.list_(pa.json_()))
        tools = [[{"name": "forecast", "parameters": json.dumps(row["tools"][0]["parameters"])}] for row in rows]
        tool_type = pa.struct({"name": pa.string(), "parameters": pa.json_()})
        source = table = pa.table({"messages": messages, "tools": pa.array(tools).cast(pa.list_(tool_type))})
    if kind == "parquet":
        source = tmp_path / "chats.parquet"
        pq.write_table(table, source)
    if kind == "arrow":
        source = tmp_path / "chats.arrow"
        with pa.ipc.new_stream(source, table.schema) as writer:
            writer.write_table(table)
    template = tmp_path / "tools.jinja"
    template.write_text("{% if tools %}{{ tools | tojson }}{% endif %}" + CHATML)
    tokenbale.convert(source, out, tokenizer=model, chat_template=template)
    assert shown(out) == [
        f"{json.dumps(row['tools'])}<|im_start|>user\nRain?<|im_end|>\n<|im_start|>assistant\n"
        f"⟦{json.dumps(row['messages'][1]['tool_calls'][0]['function'])}<|im_end|>⟧\n"
        for row in rows
    ]
    if kind != "dicts":
        tokenbale.convert(source, tmp_path / "lines", to="jsonl", compression="none")
        (file,) = (tmp_path / "lines").rglob("*.jsonl")
        assert list(map(json.loads, file.read_text().splitlines())) == rows


@pytest.mark.parametrize(
    "switch",
    [{"weight": 0}, {"train": False}, {"training": False}, {"masked": True}, {"loss": False}, {"loss_mask": 0}],
)
def test_a_turn_can_be_switched_off(switch, out, model, shown):
    switched_on = {key: not value for key, value in switch.items()}
    messages = [user("A"), assistant("B", **switch), user("Hi"), assistant("Hello", **switched_on)]
    tokenbale.convert([{"messages": messages}], out, tokenizer=model)
    assert shown(out) == ["<|im_start|>user\nA<|im_end|>\n<|im_start|>assistant\nB<|im_end|>\n" + ONE_SHOWN]


def test_no_earlier_turn_is_trained_in_place_of_a_last_one_that_is_switched_off(out, model):
    messages = [user("A"), assistant("B"), user("C"), assistant("D", weight=0)]
    report = tokenbale.convert([{"messages": messages}], out, tokenizer=model, train_on="last")
    assert report.trained_tokens == 0
    assert "Nothing is trained in the conversation." in notes(report)


def test_documents_that_the_template_would_print_get_a_note_whose_advice_works(out, model, shown, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text(
        "{% for d in documents or [] %}{{ d.text }}{% endfor %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    )
    messages, documents = [user("Hi"), assistant("Hello")], {"documents": [{"text": "DOC"}]}
    options = {"tokenizer": model, "chat_template": str(template), "overwrite": True}
    assert "column 'documents'" in notes(tokenbale.convert([{"messages": messages, **documents}], out, **options))
    report = tokenbale.convert([{"messages": messages, "chat_template_kwargs": documents}], out, **options)
    assert ("documents" in notes(report), shown(out)) == (False, ["DOC" + ONE_SHOWN])


@pytest.mark.parametrize("weight", [0.5, "0"])
def test_a_weight_that_labels_cannot_hold_is_refused(weight, out, model):
    with pytest.raises(DataError, match=f"row 0: an assistant's 'weight' is {weight!r}"):
        tokenbale.convert([{"messages": [user("A"), assistant("B", weight=weight)]}], out, tokenizer=model)


def test_rated_answers_get_a_note_whose_advice_works(out, model, shown):
    rows = [
        {"prompt": "Hi", "completion": "No", "label": False},
        {"prompt": "Hi", "completion": "Hello", "label": True},
    ]
    assert "add --where label." in notes(tokenbale.convert(rows, out, tokenizer=model))
    pytest.importorskip("duckdb")
    assert "KTO" not in notes(tokenbale.convert(rows, out, tokenizer=model, where="label", overwrite=True))
    assert shown(out) == [ONE_SHOWN]


def test_another_models_template_gets_a_note(chats, tmp_path, out, model):
    other = write_chat_model(tmp_path / "other", added=("<|im_end|>",))
    report = tokenbale.convert(chats, out, tokenizer=other, chat_template=model)
    assert "no token for the chat template's <|im_start|>, so" in notes(report)
    assert not tokenbale.convert(chats, out, tokenizer=model, chat_template=other, overwrite=True).notes


@pytest.mark.parametrize(
    "options", [{}, {"strategy": "concat", "shuffle": True}, {"consumer": "olmo"}, {"holdout": {"test": 0.3}}]
)
def test_a_dry_run_counts_the_trained_tokens(options, out, model):
    options = {"tokenizer": model, "length": 100, **options}
    forecast = tokenbale.pack([ONE, TWO] * 10, out, dry_run=True, **options)
    written = tokenbale.pack([ONE, TWO] * 10, out, **options)
    assert forecast.trained_tokens == written.trained_tokens > 0
    assert (forecast.ledger, forecast.rows) == (written.ledger, written.rows)


def test_instructions_under_other_names_are_told_the_names(out, model):
    with pytest.raises(UsageError, match="the two columns 'prompt' and 'completion'"):
        tokenbale.pack([{"instruction": "Hi", "output": "Hello"}], out, tokenizer=model)


@pytest.mark.parametrize("stored", [list, json.dumps])
def test_tool_calls_in_a_column_of_another_name_are_not_read_as_text(stored, tmp_path, out, model, shown):
    rows = _with_calls()
    source = write_jsonl(tmp_path / "pairs.jsonl", [{"chosen": stored(row["messages"]), "id": 1} for row in rows])
    tokenbale.convert(source, out, tokenizer=model, column="chosen")
    tokenbale.convert(rows, tmp_path / "usual", tokenizer=model)
    assert shown(out) == shown(tmp_path / "usual")


def test_packing_again_is_not_advised_to_join_the_conversations_of_a_row(chats, tmp_path, out, model):
    tokenbale.pack(chats, out, tokenizer=model)
    with pytest.raises(UsageError, match=r"Run `tokenbale unpack` first\.$"):
        tokenbale.pack(out, tmp_path / "again", length=2048)


def test_asking_for_no_bos_adds_no_eos_to_stored_conversations(model, chats, out, tmp_path):
    tokenbale.convert(chats, tmp_path / "documents", tokenizer=model)
    assert tokenbale.pack(tmp_path / "documents", out, bos="none").ledger["added_by"] == {}
