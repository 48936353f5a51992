import pytest

from support.chats import encoder_of, write_chat_model


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    return write_chat_model(tmp_path_factory.mktemp("chat") / "model")


@pytest.fixture(scope="session")
def chatml(chat_model):
    return encoder_of(chat_model)


@pytest.fixture
def with_template(chat_model, tmp_path):
    """Makes an encoder from a template's text."""

    def make(template, **options):
        (tmp_path / "template.jinja").write_text(template, encoding="utf-8")
        return encoder_of(chat_model, chat_template=str(tmp_path / "template.jinja"), **options)

    return make
