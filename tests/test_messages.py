import pickle

import pytest

from streamclust import OptionError
from streamclust.messages.message import Message, Option, naming_flags


@pytest.mark.parametrize(
    ("template", "flags", "keywords"),
    [
        ("Raise {--max-entries}.", "Raise --max-entries.", "Raise `max_entries`."),
        ("{--missing:skip}", "--missing skip", 'missing="skip"'),
        ("{-k:{count}} of {count:,}", "-k 2000 of 2,000", "n_clusters=2000 of 2,000"),
        ("{--overwrite:True}", "--overwrite", "overwrite=True"),
        ("{--seed}, {-o}, {-n}", "--seed, -o, -n", "`random_state`, `labels`, `n`"),
        ("{--decimal:,}", "--decimal ,", 'decimal=","'),
    ],
)
def test_an_option_is_named_as_its_reader_writes_it(template, flags, keywords):
    error = pickle.loads(pickle.dumps(OptionError(Message(template, count=2000))))
    assert str(error) == keywords
    with naming_flags():
        assert str(error) == flags


def test_users_text_is_never_taken_for_an_option():
    name = "{--exclude} --memory {0}"
    inner = Message("{name} and {--columns:{name}}", name=name)
    outer = Message.join(", or ", [Message("{inner}!", inner=inner), name, Option("n_init", "3")])
    assert str(outer) == f'{name} and columns="{name}"!, or {name}, or n_init=3'


def test_a_message_holds_no_secret():
    message = Message("{url} {--scheduler:{url}}", url="tcp://me:hunter2@host:1")
    assert "hunter2" not in repr(message)
    assert b"hunter2" not in pickle.dumps(message)
