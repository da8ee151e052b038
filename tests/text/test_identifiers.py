import pytest

from mcptrust.text.identifiers import words_of


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("read_file", "read file"),
        ("fs.ReadFile", "fs read file"),
        ("X-API-KEY", "x api key"),
        ("getDNSRecordsV1", "get dns records v1"),
        ("k8s_fetchURLs_2fa", "k8s fetch urls 2fa"),
        ("créerDossier", "créer dossier"),
        ("__", ""),
        ("", ""),
        ("aB" * 50, "a" + " ba" * 49 + " b"),
    ],
)
def test_words(name, words):
    assert words_of(name) == tuple(words.split())


def test_digits_can_separate_words():
    assert words_of("apiKey2_v3x", digits=False) == ("api", "key", "v", "x")
