import pytest

from simstrata.jobs.sentences.lexicon import Lexicon


@pytest.fixture(scope="module")
def lexicon():
    return Lexicon()


@pytest.fixture
def one_lexicon(lexicon, monkeypatch):
    """Building the lexicon takes most of a sentence's time."""
    monkeypatch.setattr("simstrata.jobs.sentences.parser.Lexicon", lambda: lexicon)
