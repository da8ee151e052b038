"""The data files hold what they claim to."""

import pytest

from mcptrust import data
from mcptrust.source.evaluation.models import MODELS
from mcptrust.source.layout import LANGUAGES
from mcptrust.source.patterns import credential_file, matches

WORDS = data.load("source/patterns.toml")


@pytest.mark.parametrize("name", WORDS["patterns"])
def test_a_pattern_matches_its_hit_and_not_its_miss(name):
    assert matches(name, WORDS["patterns"][name]["hit"])
    assert not matches(name, WORDS["patterns"][name]["miss"])


@pytest.mark.parametrize("entry", WORDS["credentials"].values(), ids=WORDS["credentials"])
def test_a_credential_file_is_told_from_its_neighbour(entry):
    assert credential_file(entry["hit"]).name == entry["name"]
    assert credential_file(entry["miss"]) is None


def test_every_model_is_both_written_and_used():
    assert {name for language in LANGUAGES for name in data.load(f"source/{language}.toml")["models"]} == set(MODELS)
