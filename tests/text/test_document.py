import json

import pytest

from mcptrust.model.location import Span
from mcptrust.text.document import Syntax, UnreadableError, parse, written_key
from mcptrust.text.limits import MAX_DEPTH, MAX_FILE_BYTES
from tests.support import fake_token

VALUE = {"a": {"b": ["é😀", "x // y /* z */"]}}
TEXTS = {
    Syntax.JSON: '// note\n{"a": { /* , */\n"b": ["é😀", "x // y /* z */",],},}\n',
    Syntax.YAML: "# note\na:\n  b: ['é😀', x // y /* z */]\n",
    Syntax.TOML: '# note\n[a]\nb = ["é😀", "x // y /* z */",]\n',
    Syntax.FRONT_MATTER: "---\na:\n  b: ['é😀', x // y /* z */]\n---\nNot: [yaml\n",
}


def read(text, syntax=Syntax.JSON):
    return parse("f", text.encode(), syntax)


def refusal(text, syntax=Syntax.JSON):
    with pytest.raises(UnreadableError) as caught:
        parse("f", text if isinstance(text, bytes) else text.encode(), syntax)
    return caught.value


@pytest.mark.parametrize("syntax", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_way_of_saving_gives_the_same_value_and_place(syntax, encoding):
    clean = read(TEXTS[syntax], syntax)
    for mark in ("", "\ufeff"):
        for line_end in ("\n", "\r\n", "\r"):
            document = parse("f", (mark + TEXTS[syntax].replace("\n", line_end)).encode(encoding), syntax)
            assert document.value == VALUE
            assert document.span(("a", "b", 1), False) == clean.span(("a", "b", 1), False)
    assert clean.span(("a", "b", 1), False).line == 3


def test_columns_count_utf16_units():
    document = read('{"😀": "😀", "b": 1}')
    assert document.span(("😀",), False) == Span(1, 8, 12)
    assert document.span(("b",), True) == Span(1, 14, 17)


def test_a_pointer_that_leads_nowhere_gives_its_nearest_ancestor():
    document = read('{\n"a": "text"}')
    assert document.span(("a", "b", 3), True) == Span(2, 6, 12)
    assert document.extent(("a", "b")) is None


@pytest.mark.parametrize("last", ["{url: http://h/mcp}", '"\\ud83d\\ude00"', "[a, {b: ~}]", "|\n  é😀\n"])
def test_long_yaml_reads_as_short_yaml_does(last):
    text = f"first: é😀\nfirst: 2\nlast: {last}\n"
    short, long = (read(text + "#" * size, Syntax.YAML) for size in (0, 30_000))
    assert (long.value, long.duplicates) == (short.value, short.duplicates)
    assert long.span(("last",), False) == short.span(("last",), False)


def test_a_yaml_block_is_shown_at_its_key():
    assert read("x: 1\nnotes:\n  command: npx\n", Syntax.YAML).span(("notes",), False) == Span(2, 1, 6)


def test_toml_tables_and_their_lists_have_places():
    text = '[[a]]\nx = 1\n[[a]]\n[a."b c".d]\ny = """\n]"""\nz = { k = [1, \'#\'] } # end\n'
    document = read(text, Syntax.TOML)
    assert document.span(("a", 1), False) == Span(3, 1, 6)
    assert document.span(("a", 1, "b c", "d"), False) == Span(4, 1, 12)
    assert document.span(("a", 1, "b c", "d", "z", "k", 1), False) == Span(7, 15, 18)


@pytest.mark.parametrize(
    ("syntax", "text"),
    [(Syntax.JSON, " // c\n"), (Syntax.YAML, "# c\n---\n"), (Syntax.TOML, "# c"), (Syntax.FRONT_MATTER, "# Title\n")],
)
def test_an_empty_file_has_no_value(syntax, text):
    for document in (read(text, syntax), read("", syntax)):
        assert document.value is None
        assert document.span(("a",), False).line == 1


@pytest.mark.parametrize(
    ("syntax", "text"),
    [
        (Syntax.JSON, '{"k": 1,\n"k": 2,\n"\\u006b": 3}'),
        (Syntax.JSON, '{"k" : 1,\n"k"\t: 2,\n"k": 3}'),
        (Syntax.YAML, "k: 1\n'k': 2\nk: 3"),
    ],
)
def test_shadowed_values_are_kept_where_they_were_written(syntax, text):
    document = read(text, syntax)
    assert document.value == {"k (duplicate 1)": 1, "k (duplicate 2)": 2, "k": 3}
    assert [document.span(pointer, True).line for pointer in document.duplicates] == [1, 2]
    assert set(map(written_key, document.value)) == {"k"}


def test_a_key_that_imitates_a_shadowed_one_hides_nothing():
    assert list(read('{"k": 1, "k (duplicate 1)": 2, "k": 3}').value.values()) == [1, 2, 3]


def test_what_an_editor_reads_after_a_line_separator_is_read():
    assert read('{// note\u2028"a": 1\n}').value == {"a": 1}


@pytest.mark.parametrize(
    ("syntax", "text", "expected"),
    [
        (Syntax.JSON, "[NaN, -Infinity, 1e999, 1.5]", ["NaN", "-Infinity", "1e999", 1.5]),
        (Syntax.YAML, "[2030-01-02, .nan, no, TRUE, 007, 7, ~]", ["2030-01-02", ".nan", "no", True, "007", 7, None]),
        (Syntax.YAML, "{1: a, true: b}", {"1": "a", "true": "b"}),
        (Syntax.YAML, "!!python/object/apply:os.getcwd [!Ref 1, !!binary aGk=]", ["1", "aGk="]),
        (Syntax.YAML, '"\\ud83d\\ude00"', "😀"),
        (Syntax.YAML, "- &x {a: 1, b: 1}\n- {b: 2, <<: [*x]}", [{"a": 1, "b": 1}, {"a": 1, "b": 2}]),
        (Syntax.YAML_STREAM, "a: 1\n---\n---\nb: 2", [{"a": 1}, {"b": 2}]),
        (Syntax.TOML, "a = [2030-01-02, nan]", {"a": ["2030-01-02", "nan"]}),
        (Syntax.EVENTS, 'data: /post\n\nevent: m\ndata: {"a":\ndata: 1}\n\ndata: {}\n\ndata: [DONE]', [{"a": 1}, {}]),
    ],
)
def test_only_plain_values_come_out(syntax, text, expected):
    assert read(text, syntax).value == expected


@pytest.mark.parametrize(
    ("syntax", "text", "line", "cause"),
    [
        (Syntax.JSON, '{\n"a": 1\n"b": 2}', 3, "expected a comma"),
        (Syntax.JSON, '{\n"a": "C:\\Users"}', 2, "Windows path"),
        (Syntax.JSON, "{\n'a': 1}", 2, "double quotes"),
        (Syntax.JSON, '{\n"a": [1\n\n', 2, "ends before"),
        (Syntax.JSON, "{}\n/* open", 2, "comment is not closed"),
        (Syntax.JSON, "```json\n{}\n```", 1, "code fence"),
        (Syntax.JSON, "{\n\u201ca\u201d: 1}", 2, "line 2 has a curly quote"),
        (Syntax.YAML, "a:\xa01\nb: 2", 2, "line 1 has a non-breaking space"),
        (Syntax.JSON, "[,]", 1, "expected a value"),
        (Syntax.JSON, "[" + "1" * 5000 + "]", 1, "too many digits"),
        (Syntax.JSON, '{\n<<<<<<< HEAD\n"a": 1\n=======\n>>>>>>> x\n}', 2, "merge conflict"),
        (Syntax.JSON, b'{\n"a": "caf\xe9"}', 2, "not valid UTF-8"),
        (Syntax.YAML, "a:\n\tb: 1", 2, "tab"),
        (Syntax.YAML, "a: 1\nb: *.json", 2, "quotes"),
        (Syntax.YAML, "a: &x [*x]", 1, "alias"),
        (Syntax.YAML, "a: 1\n---\nb: 2", 3, "more than one"),
        (Syntax.YAML, "a: 1\nb: {{ x }}", 2, "key is a list or a map"),
        (Syntax.YAML, "a: 1\nb: \x07", 2, "control character"),
        (Syntax.YAML, "a:\n  <<: 1", 2, "<< takes"),
        (Syntax.TOML, "[a]\nb = 1\nb = 2\n", 3, "given twice"),
        (Syntax.TOML, "[a]\n[a]\n", 2, "declared twice"),
    ],
)
def test_an_error_names_the_line_and_the_cause(syntax, text, line, cause):
    error = refusal(text, syntax)
    assert (error.path, error.line) == ("f", line)
    assert cause in error.cause


@pytest.mark.parametrize(
    ("syntax", "text"),
    [
        (Syntax.JSON, '{"a": SECRET}'),
        (Syntax.YAML, "a: *SECRET"),
        (Syntax.YAML, "a: !SECRET!x 1"),
        (Syntax.YAML, "%TAG !SECRET! a\n%TAG !SECRET! b\n---\n"),
        (Syntax.TOML, "[SECRET]\n[SECRET]"),
        (Syntax.TOML, "a = {SECRET = 1, SECRET = 2}"),
        (Syntax.TOML, "SECRET = {}\nSECRET.b = 1"),
    ],
)
def test_an_error_never_quotes_the_file(syntax, text):
    assert fake_token()[4:] not in str(refusal(text.replace("SECRET", fake_token()), syntax))


@pytest.mark.parametrize("syntax", [Syntax.JSON, Syntax.YAML, Syntax.TOML])
def test_nesting_is_read_up_to_the_limit_and_refused_past_it(syntax):
    def nested(depth):
        lists = "[" * (depth - 1) + "]" * (depth - 1)
        return f"a = {lists}" if syntax is Syntax.TOML else f'{{"a": {lists}}}'

    assert json.dumps(read(nested(MAX_DEPTH), syntax).value).count("[") == MAX_DEPTH - 1
    for depth in (MAX_DEPTH + 1, 100_000):
        assert "nested more than" in refusal(nested(depth), syntax).cause


def test_depth_cannot_hide_in_a_shadowed_value_an_alias_or_a_dotted_key():
    half = "[" * 150 + "%s" + "]" * 150
    assert "nested" in refusal('{"a": ' + half % (half % 1) + ', "a": 1}').cause
    assert "nested" in refusal(f"a: &x {half % 1}\nb: {half % '*x'}", Syntax.YAML).cause
    assert "nested" in refusal('"a".' * 50_000 + "a = 1", Syntax.TOML).cause


@pytest.mark.parametrize("use", ["[%s]", "{<<: [%s]}"])
def test_an_alias_bomb_is_refused(use):
    levels = [f"l{n + 1}: &l{n + 1} " + use % ", ".join([f"*l{n}"] * 9) for n in range(12)]
    assert "aliases" in refusal("\n".join(["l0: &l0 {a: b}", *levels]), Syntax.YAML).cause


def test_a_file_over_the_size_limit_is_refused():
    assert "larger than 32 MiB" in refusal(b" " * (MAX_FILE_BYTES + 1)).cause
