"""POSIX shell text, parsed with tree-sitter-bash."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import accumulate, count

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from mcptrust.commands.shell import SPLIT, Shell, joined
from mcptrust.commands.words import ASSIGNMENT, Word, unescape_quoted

MAX_NESTING = 60

# What clients put into commands, and the grammar does not know. It is parsed as letters, and read as written.
_FOREIGN = re.compile(rb"\$\{\{[^{}]*+\}\}|\$\{(?:\w++\.[\w.]++|/)\}|(?<!<)<[A-Za-z][\w:-]*+>|\x00")
_REFERENCE = re.compile(r"(?s)\$\{?(\w+|[@*])(?:\[[@*]\])?(?:\}|:?[-=?].*)?")
_LINE = re.compile(rb"(?:\\\n|[|&][ \t]*+(?:#[^\n]*+)?\n++|[^\n])++")
_MANY_HERE_DOCUMENTS = re.compile(rb"(?m)^(?:(?:[^<\n]|<(?!<))*+<<){20}.*")
_LONGEST_PIPELINE = 100
_SIMPLE = frozenset({"command", "declaration_command", "variable_assignment", "variable_assignments"})
_REDIRECTS = frozenset({"file_redirect", "heredoc_redirect", "herestring_redirect"})
_SUBSTITUTIONS = frozenset({"command_substitution", "process_substitution"})
_EXPANSIONS = frozenset({"simple_expansion", "expansion"})
_WORDS = frozenset({"word", "number", "string", "raw_string", "ansi_c_string", "concatenation", "command_name"})
_PARTS = _WORDS | _EXPANSIONS | _SUBSTITUTIONS


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


class BashScript:
    def __init__(self, shell: Shell, pieces: Sequence[Word]) -> None:
        self._shell = shell
        self._pieces = pieces
        encoded = [piece.text.encode(errors="replace") for piece in pieces]
        self._source = b"".join(encoded)
        self._starts = [0, *accumulate(map(len, encoded[:-1]))]
        self._newlines = [match.start() for match in re.finditer(b"\n", self._source)]
        self._attached: dict[int, list[Node]] = {}
        self._postponed: list[Node] = []

    def walk(self, stdin: Word | None, may_retry: bool = True) -> str | None:
        masked = _FOREIGN.sub(lambda match: b"x" * len(match[0]), self._source).replace(b"<>", b"< ")
        if masked.count(b"|") > _LONGEST_PIPELINE:
            masked = _LINE.sub(_with_short_pipelines, masked)
        # The grammar also takes quadratic time over very many here-documents on one line.
        masked = (
            _MANY_HERE_DOCUMENTS.sub(lambda line: line[0].replace(b"<<", b"< "), masked) if b"<<" in masked else masked
        )
        root = _parser().parse(masked + b"\n").root_node
        shell, known = self._shell, set(self._shell.uncalled)
        output = self._statement(root, stdin)
        while self._postponed or shell.uncalled.keys() - known:
            for name in [name for name in shell.uncalled if name not in known]:
                if body := shell.uncalled.pop(name, None):
                    body(None)
            outer, shell.nesting = shell.nesting, min(shell.nesting, MAX_NESTING - 10)
            postponed, self._postponed = self._postponed, []
            for node in postponed:
                self._statement(node, None)
            shell.nesting = outer
        if root.has_error and may_retry:
            self._retry_lines(root)
        return output

    def _retry_lines(self, root: Node) -> None:
        """After a syntax error the grammar can take commands for text, so each line from there on is read alone."""
        node = root
        while not node.is_error and (child := next((one for one in node.children if one.has_error), None)):
            node = child
        start = self._source.rfind(b"\n", 0, node.start_byte) + 1
        lines = list(_LINE.finditer(self._source, start))
        if start or len(lines) > 1:
            self._shell.is_partial = True
            for line in lines:
                BashScript(self._shell, [self._word(line[0].decode(errors="replace"), line.start())]).walk(None, False)

    def _word(self, text: str, offset: int) -> Word:
        index = bisect_right(self._starts, offset) - 1
        piece = self._pieces[index]
        lines = bisect_left(self._newlines, offset) - bisect_left(self._newlines, self._starts[index])
        return Word(text, piece.pointer, piece.line + lines)

    def _text(self, start: int, end: int) -> str:
        return self._source[start:end].decode(errors="replace")

    def _statement(self, node: Node, stdin: Word | None) -> str | None:
        shell = self._shell
        if shell.nesting >= MAX_NESTING:
            shell.is_partial = True
            self._postponed.append(node)
            return None
        shell.nesting += 1
        redirects = self._attached.pop(node.id, [])
        children = node.children
        if node.type == "command":
            redirects = [*(child for child in children if child.type in _REDIRECTS), *redirects]
        if redirects:
            output = self._redirected(node, children, redirects, stdin)
        else:
            output = self._plain(node, children, stdin, ())
        shell.nesting -= 1
        return output

    def _plain(self, node: Node, children: list[Node], stdin: Word | None, more: Sequence[Node]) -> str | None:
        kind = node.type
        if kind in _SIMPLE:
            own = [node] if kind == "variable_assignment" else [one for one in children if one.type not in _REDIRECTS]
            return self._command(self._words([*own, *more]), stdin)
        if kind in _PARTS or kind == "heredoc_body":
            self._value(node)
            return None
        match kind:
            case "pipeline":
                return self._pipeline(children, stdin)
            case "list":
                return self._all(_flattened(node), stdin)
            case "redirected_statement":
                return self._attach(node, children, stdin)
            case "file_redirect":
                return self._redirected(node, [], [node], stdin) if children else None
            case "function_definition":
                self._define(node)
                return None
            case "for_statement":
                self._bind_loop_variable(node)
                return self._all(node.children_by_field_name("body"), stdin)
            case "while_statement":
                # Its condition is what reads the input.
                return joined([self._statement(one, None if one.type == "do_group" else stdin) for one in children])
            case "ERROR":
                return self._recover(children, stdin)
        return self._all(children, stdin)

    def _all(self, nodes: Iterable[Node], stdin: Word | None) -> str | None:
        outputs: list[str | None] = []
        given = stdin
        for node in nodes:
            if node.child_count:
                outputs.append(self._statement(node, given))
                given = stdin
            elif node.type == ";" and outputs and self._source.startswith(b"|", node.start_byte):
                given = self._word(outputs.pop() or "", node.start_byte)
        return joined(outputs)

    def _pipeline(self, stages: Iterable[Node], stdin: Word | None) -> str | None:
        output = None
        for stage in stages:
            if stage.child_count:
                output = self._statement(stage, stdin)
                stdin = self._word(output or "", stage.start_byte)
        return output

    def _recover(self, children: Sequence[Node], stdin: Word | None) -> str | None:
        """What is left of the commands in a stretch that is not valid."""
        loose: list[Node] = []
        output = None
        for child in [*children, None]:
            if child and (child.type in _PARTS or child.type == "variable_assignment"):
                loose.append(child)
                continue
            if loose:
                output, loose = self._command(self._words(loose), stdin), []
            if child and child.child_count:
                output = self._statement(child, stdin)
            stdin = self._word(output or "", child.start_byte) if child and child.type == "|" else None
        return output

    def _attach(self, node: Node, children: Sequence[Node], stdin: Word | None) -> str | None:
        """The grammar hangs a redirection on the whole list or pipeline, while it belongs to the last command."""
        redirects = [child for child in children if child.type in _REDIRECTS]
        last = body = node.child_by_field_name("body")
        if last is None or body is None:
            return self._redirected(node, [], redirects, stdin)
        while last.type in ("list", "pipeline", "negated_command") and last.child_count:
            last = last.children[-1]
        self._attached[last.id] = redirects
        output = self._statement(body, stdin)
        self._all([child for child in children if child.is_error], None)
        return output

    def _redirected(self, node: Node, children: list[Node], redirects: list[Node], stdin: Word | None) -> str | None:
        more: list[Node] = []
        written: list[Word] = []
        following: list[Node] = []
        for redirect in redirects:
            parts = redirect.children
            if redirect.type == "heredoc_redirect":
                stdin = self._here_document(parts)
                redirects += [part for part in parts if part.type in _REDIRECTS]
                more += redirect.children_by_field_name("argument")
                following += [part for part in parts if part.type == "pipeline" or part.is_error]
                following += redirect.children_by_field_name("right")
                continue
            operands = [part for part in parts if part.type in _PARTS]
            # The grammar takes the 0 of `0>&1` for a word.
            more += [one for one in operands[1:] if not self._source.startswith((b"0>", b"0<"), one.start_byte)]
            for operand in self._words(operands[:1])[:1]:
                if redirect.type == "herestring_redirect":
                    stdin = operand
                else:
                    stdin = self._open(parts, operand, written) or stdin
        output = self._plain(node, children, stdin, more) if children else stdin and stdin.text
        for path in written:
            self._shell.write_file(path, stdin.with_text(output) if stdin and output else path.with_text(output or ""))
        output = "" if written and output is not None else output
        for rest in following:
            is_piped = rest.type == "pipeline" and not rest.children[0].is_named
            output = self._statement(rest, (stdin or Word("")).with_text(output or "") if is_piped else None)
        return output

    def _open(self, parts: Sequence[Node], path: Word, written: list[Word]) -> Word | None:
        """Returns what the redirection gives as input, and adds to `written` where it sends the output."""
        descriptor = self._text(parts[0].start_byte, parts[0].end_byte) if parts[0].type == "file_descriptor" else ""
        operator = parts[bool(descriptor)].type
        if operator.endswith("&") and (path.text.isdigit() or path.text == "-"):
            path = path.with_text(self._shell.variables.get(f"&{path.text}", ""))
        if descriptor not in ("", "0", "1"):
            self._shell.assign(f"&{descriptor}", path.text)
        elif path.text and operator.startswith("<"):
            return path.with_text(self._shell.read_file(path) or "")
        elif path.text:
            written.append(path)
        return None

    def _here_document(self, parts: Sequence[Node]) -> Word | None:
        start, body = (
            next((one for one in parts if one.type == f"heredoc_{kind}"), None) for kind in ("start", "body")
        )
        if start is None or body is None:
            return None
        is_literal = re.search(r"['\"\\]", self._text(start.start_byte, start.end_byte))
        text = self._text(body.start_byte, body.end_byte) if is_literal else self._value(body)
        return self._word(text.replace(SPLIT, " "), body.start_byte)

    def _define(self, node: Node) -> None:
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        if name and body:
            key, shell = self._text(name.start_byte, name.end_byte), self._shell
            if earlier := shell.uncalled.pop(key, None):
                earlier(None)
            shell.functions[key] = partial(self._call, body)
            shell.uncalled[key] = partial(self._statement, body)

    def _call(self, body: Node, stdin: Word | None) -> str | None:
        return self._statement(body, stdin) if self._shell.afford(body.end_byte - body.start_byte) else None

    def _bind_loop_variable(self, node: Node) -> None:
        values = self._words(node.children_by_field_name("value"))
        if name := node.child_by_field_name("variable"):
            self._shell.assign(self._text(name.start_byte, name.end_byte), SPLIT.join(word.text for word in values))

    def _command(self, words: Sequence[Word], stdin: Word | None) -> str | None:
        shell = self._shell
        if not words:
            return None
        declares = words[0].text in ("export", "local", "readonly", "declare", "typeset")
        if declares or all(ASSIGNMENT.match(word.text) for word in words):
            for name, _, value in (word.text.partition("=") for word in words):
                shell.assign(name, value)
        name = words[0].text
        if name not in shell.functions:
            return shell.run(words, stdin)
        # Inside its own body the name means the program, as in a function that wraps one.
        function, outer = shell.functions.pop(name), {key: shell.variables.pop(key, "") for key in "123456789@*"}
        arguments = [word.text for word in words[1:]]
        for key, value in (*zip("123456789", arguments, strict=False), *((key, SPLIT.join(arguments)) for key in "@*")):
            shell.assign(key, value)
        output = (shell.uncalled.pop(name, None) or function)(stdin)
        shell.functions[name] = function
        for key, value in outer.items():
            shell.variables.pop(key, None)
            shell.assign(key, value)
        # The definition may stand in a branch that is never taken.
        return joined([output, shell.run(words, stdin) if shell.knows(name) else None])

    def _words(self, nodes: Iterable[Node]) -> list[Word]:
        spans: list[tuple[int, list[str]]] = []
        end = -3
        for node in nodes:
            start = node.start_byte
            if node.type == "comment":
                continue
            if node.type == "subshell" or (node.is_error and node.child_count):
                self._statement(node, None)
                continue
            # The grammar ends a word at a line continuation.
            if start != end and (start != end + 2 or self._source[end:start] != b"\\\n"):
                spans.append((start, []))
            spans[-1][1].append(self._value(node))
            end = node.end_byte
        words = []
        for start, pieces in spans:
            text = "".join(pieces)
            texts = [text] if SPLIT not in text or ASSIGNMENT.match(text) else filter(None, text.split(SPLIT))
            words += [self._word(one, start) for one in texts]
        return words

    def _value(self, node: Node, is_quoted: bool = False) -> str:
        kind, start, end = node.type, node.start_byte, node.end_byte
        if kind in _SUBSTITUTIONS:
            return self._substitution(node, is_quoted)
        if kind in _EXPANSIONS:
            return self._expansion(node, is_quoted)
        if not node.child_count and kind != "heredoc_body":
            return _literal(kind, self._text(start, end))
        if self._shell.nesting >= MAX_NESTING:
            self._statement(node, None)
            return ""
        self._shell.nesting += 1
        if kind == "array":
            text = SPLIT.join(word.text for word in self._words(node.named_children))
        elif kind in ("string", "heredoc_body"):
            text = self._interpolated(node, start + (kind == "string"), end - (kind == "string"))
        else:
            text = "".join(self._value(child, is_quoted or kind == "variable_assignment") for child in node.children)
        self._shell.nesting -= 1
        return text

    def _interpolated(self, node: Node, start: int, end: int) -> str:
        pieces = []
        for child in node.named_children:
            if child.type not in ("string_content", "heredoc_content"):
                # The grammar counts the white space in front of an expansion as part of it.
                written = self._source[child.start_byte : min(child.end_byte, child.start_byte + 200)]
                first = child.start_byte + len(written) - len(written.lstrip())
                pieces += [unescape_quoted(self._text(start, first)), self._value(child, is_quoted=True)]
                start = child.end_byte
        return "".join([*pieces, unescape_quoted(self._text(start, end))])

    def _substitution(self, node: Node, is_quoted: bool) -> str:
        shell, children = self._shell, node.children
        shell.substitutions += 1
        output = self._all(children, None)
        shell.substitutions -= 1
        if output is None:
            return (
                self._text(node.start_byte, node.end_byte).strip()
                if shell.afford(node.end_byte - node.start_byte)
                else ""
            )
        if node.type == "process_substitution":
            return f"/dev/fd/{output}"
        return output if is_quoted else SPLIT.join(output.split())

    def _expansion(self, node: Node, is_quoted: bool) -> str:
        written = self._text(node.start_byte, node.end_byte).strip()
        if "$(" in written or "`" in written:
            self._all([child for child in node.children if child.type in _PARTS], None)
        if written in ("$IFS", "${IFS}"):
            return " " if is_quoted else SPLIT
        reference = _REFERENCE.fullmatch(written) or re.match(r"\$\{(\w+)[/%#^,:]", written)
        value = self._shell.value_of(reference[1]) if reference else None
        if value is None:
            return written
        value = self._shell.after_key(value) if written.endswith("#*=}") else value
        return value if is_quoted else SPLIT.join(value.split())


def _with_short_pipelines(line: re.Match[bytes]) -> bytes:
    """The grammar takes quadratic time over a long pipeline, so it is parsed in pieces, which the walk joins again."""
    numbers = count(1)
    return re.sub(rb"(?<!\|)\|(?![|&])", lambda _: b"|" if next(numbers) % _LONGEST_PIPELINE else b";", line[0])


def _flattened(node: Node) -> list[Node]:
    """The members of `a && b || c`, which the grammar nests to the left."""
    members: list[Node] = []
    while node.type == "list" and node.child_count:
        node, *rest = node.children
        members += reversed(rest)
    return [node, *reversed(members)]


def _literal(kind: str, text: str) -> str:
    if kind == "raw_string":
        return text[1:-1]
    if kind == "ansi_c_string":
        with suppress(UnicodeError):
            return re.sub(r"\\(?:x\w\w|[0-3]?[0-7]{1,2}|u\w{4}|[nt'\\])", lambda one: _escape(one[0]), text[2:-1])
    if kind == "ERROR":
        return text.lstrip("'\"")
    return re.sub(r"(?s)\\(?:\n|(.))", r"\1", text) if "\\" in text else text


def _escape(text: str) -> str:
    return text.encode().decode("unicode_escape")
