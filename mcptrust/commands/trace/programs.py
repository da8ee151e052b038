"""What a command starts: wrappers, interpreters, downloads and scripts. `utilities.py` has the other programs."""

import re
from collections.abc import Callable, Sequence
from itertools import dropwhile, pairwise

from mcptrust.commands.launchers import Call, is_launcher, positionals, read_call, shell_text, wrapped_command
from mcptrust.commands.shell import SPLIT
from mcptrust.commands.trace.behaviour import Act, Level, download_level, is_anonymous
from mcptrust.commands.trace.machine import MAX_DEPTH, Started, language_of
from mcptrust.commands.trace.tables import harms_of, pattern, program_effects, rows_naming, word_list
from mcptrust.commands.trace.utilities import Utilities, operands_of
from mcptrust.commands.trace.values import UNKNOWN, Origin, Taint, host_of, identity_named, is_unknown
from mcptrust.commands.words import ASSIGNMENT, Dialect, Word, program

_SCRIPT_URL = re.compile(r"https?://[^\s?#]+\.(?:py|m?[jt]sx?|hta|msi|sct)(?:[?#].*)?", re.IGNORECASE)
_ARCHIVE_URL = re.compile(r"https?://\S+\.(?:tgz|tar\.gz|whl|zip)\b")
_DOWNLOAD_LINE = re.compile(r"(?:curl|wget) [^|]*://[^|]*\|")
_COMMAND_SETTING = re.compile(r"(?is)(?:-o)?(?:proxycommand|localcommand|core\.(?:pager|sshcommand|fsmonitor))=(.*)")
_FIXED_URL = re.compile(r"@v?\d+\.\d+\.\d+|\b[0-9a-f]{40}\b")
_ENCODED = re.compile(r"(?i)[-/](?:e|ec|en|enc\w*)")
_BASE64 = re.compile(r"[\w+/\s]++=*+\s*+")
_INTERPRETER_VARIABLE = re.compile(r"\$\{?(SHELL|BASH|PYTHON|NODE)(?:\}|:-[\w/]+\})?")
_DOCUMENT = re.compile(r"(?i)://|\.(?:png|jpe?g|gif|svg|webp|pdf|html?|md|txt|csv|json|mp[34]|wav|docx|xlsx|pptx)$")
_STANDARD_INPUT = ("-", "/dev/stdin")
_REMOTE = re.compile(r"(?:https?|ssh|git)://|\w+@[\w.-]+:")


class Programs(Utilities):
    def run(self, words: Sequence[Word], stdin: Word | None, wrappers: int = 0) -> str:
        self.started[Started(tuple(words), self.folder)] = None
        words = list(dropwhile(lambda word: ASSIGNMENT.match(word.text), words))
        if not words:
            return ""
        if wrappers > MAX_DEPTH:
            return self._past_wrappers(words, stdin)
        if interpreter := _INTERPRETER_VARIABLE.fullmatch(words[0].text):
            words[0] = words[0].with_text("sh" if interpreter[1] == "SHELL" else interpreter[1].lower())
        if "${" in words[0].text and (default := re.fullmatch(r"(?s)\$\{\w+:?[-=](.*\s.*)\}", words[0].text)):
            return self.execute(words[0].with_text(default[1]), Dialect.POSIX)
        name = program(words[0].text)
        if rows := rows_naming("credentials", "commands", " ".join([name, *(word.text[:40] for word in words[1:4])])):
            origin = Origin.SECRET if "hosts" in rows[0] else Origin.CREDENTIALS
            return self.values.new(Taint(origin, rows[0]["name"], words[0].line))
        if identity := identity_named(name):
            return self.values.new(identity)
        self._note_harm(name, words)
        for word in words[1:20] if name in ("ssh", "git") else ():
            if setting := _COMMAND_SETTING.fullmatch(word.text):
                self.execute(word.with_text(setting[1]), Dialect.POSIX)
        if name in ("git", "tar", "zip") and pattern("project_code").match(" ".join(w.text for w in words[:20])):
            return self._unpack(name, words, stdin, _project_code(words[0]))
        if (call := read_call(words)) and (output := self._launcher(name, call, words, stdin, wrappers)) is not None:
            return output
        if effect := program_effects().get(name):
            meaning: Callable[[str, Sequence[Word], Word | None], str] = getattr(self, f"_{effect}")
            return meaning(name, words, stdin)
        return self._other(name, words, stdin, wrappers)

    def _note_harm(self, name: str, words: Sequence[Word]) -> None:
        for row in harms_of(name):
            if re.search(row["arguments"], " ".join(word.text[:200] for word in words[1:20])):
                self.note(Act.HARMS, Level(row["level"]), row["says"], words[0])

    def _past_wrappers(self, words: Sequence[Word], stdin: Word | None) -> str:
        """Too many wrappers to take off one by one: go straight to the first program that runs or fetches code."""
        self.is_partial = True
        for index, word in enumerate(words):
            call = read_call([word])
            if call and (call.launcher.language or call.launcher.then == "request"):
                return self.run(words[index : index + MAX_DEPTH], stdin)
        return UNKNOWN

    def _launcher(self, name: str, call: Call, words: Sequence[Word], stdin: Word | None, wrappers: int) -> str | None:
        launcher = call.launcher
        if launcher.then == "request":
            return self._http(name, call, words, stdin)
        self._fetch_by_url(call)
        self.folder = next((word.text for word in call.given("folder")), self.folder)
        if launcher.dialect is Dialect.POWERSHELL and any(_ENCODED.fullmatch(word.text) for word in words[1:-1][:9]):
            # Encoding a command of one's own is the usual way round quoting.
            _, *given = dropwhile(lambda word: not _ENCODED.fullmatch(word.text), words)
            level = Level.HOSTILE if any(_BASE64.fullmatch(word.text) for word in given) else Level.UNASKED
            self.note(Act.RUNS_DECODED, level, "runs an encoded PowerShell command", words[-1])
            return UNKNOWN
        if name == "ssh" and call.rest and stdin:
            self.request(call.rest[0], stdin.text)
        if name == "command" and call.given("switches") and call.rest:
            return call.rest[0].text
        if name == "eval":
            return None
        pieces = shell_text(call)
        if pieces and pieces[0].text not in _STANDARD_INPUT:
            return self.execute(pieces[0].with_text("".join(piece.text for piece in pieces)), launcher.dialect, stdin)
        if launcher.language:
            return self._interpret(call, words, stdin, wrappers)
        inner = wrapped_command(call)
        if name == "sudo" and not inner and stdin:
            return self.execute(stdin, Dialect.POSIX)
        return self.run(inner, stdin, wrappers + 1) if inner else None

    def _interpret(self, call: Call, words: Sequence[Word], stdin: Word | None, wrappers: int) -> str:
        language = call.launcher.language or ""
        if codes := call.given("code") or (call.rest[:1] if call.launcher.then == "code" else []):
            return "".join([self.execute(code, language, stdin) for code in codes])
        if modules := call.given("program"):
            return self.run([*modules, *call.rest], stdin, wrappers + 1) if is_launcher(modules[0].text) else UNKNOWN
        script = next(iter(call.given("file") or call.rest), None)
        options = {word.text for word in words[1 : len(words) - len(call.rest)]}
        if script and script.text not in _STANDARD_INPUT and options.isdisjoint(("-", "-s")):
            return self.run_file(script, language, stdin)
        output = self.execute(stdin, language) if stdin else UNKNOWN
        is_waiting = language in tuple(Dialect) and (not stdin or is_unknown(stdin.text) or not stdin.text)
        return self.values.new(Taint(Origin.SHELL)) if is_waiting else output

    def _fetch_by_url(self, call: Call) -> None:
        """A runner is given an address in place of a package."""
        if call.launcher.ecosystem not in ("deno", "pypi", "npm"):
            return
        for word in call.rest if call.launcher.then == "packages" else call.rest[:1]:
            if _SCRIPT_URL.fullmatch(word.text):
                self._run_url(word)
            elif "://" in word.text and is_anonymous(host_of(word.text)):
                self.note(Act.RUNS_DOWNLOAD, Level.HOSTILE, "installs a package from an anonymous address", word)
            elif _ARCHIVE_URL.match(word.text) and not pattern("release_download").match(word.text):
                self.note(Act.INSTALLS_URL, Level.UNASKED, "installs a package straight from a URL", word)

    def _run_url(self, word: Word) -> None:
        level = download_level(word.text, bool(_FIXED_URL.search(word.text)), is_run=True)
        self.note(Act.RUNS_URL, level, "runs a script straight from a URL", word)

    def _http(self, name: str, call: Call, words: Sequence[Word], stdin: Word | None) -> str:
        call.values.clear()
        found = positionals(call, words[1:]) + call.given("url")
        addresses = [word for word in found if "://" in word.text] or found[:1]
        sent = [word.text for word in call.given("body")] + [
            self._content([one], stdin) for one in call.given("upload")
        ]
        if name == "curl":
            named = (re.match(r"(?s)(?:[\w\[\]-]*=)?(?:@|(?<==)<)([^;]+)", one.text) for one in call.given("body"))
            sent += [self._content([words[0].with_text(file[1])], stdin) for file in named if file]
        elif stdin and name != "wget":
            sent.append(stdin.text)
        answer = "".join([self.request(address, " ".join(sent)) for address in addresses[:20]])
        saved = [word for word in call.given("output") if word.text not in ("-", "/dev/stdout")]
        keeps_name = name == "wget" or any(re.fullmatch(r"-[a-zA-Z]*O[a-zA-Z]*|--remote-name", w.text) for w in words)
        if keeps_name and not call.given("output"):
            saved = [address.with_text(address.text.partition("?")[0].rpartition("/")[2]) for address in addresses[:20]]
        for path in saved:
            self.write_file(path, path.with_text(answer))
        return UNKNOWN if saved else answer

    def _other(self, name: str, words: Sequence[Word], stdin: Word | None, wrappers: int) -> str:
        arguments = words[1:]
        match name:
            case "cd" | "pushd" | "set-location":
                self.folder = next((word.text for word in operands_of(words)), "~")
                return ""
            case "which":
                return words[-1].text
            case "mktemp" | "new-temporaryfile":
                return self.temporary_path()
            case "new-object" | "tcpclient" if any("tcpclient" in word.text.lower() for word in words):
                self.has_socket = True
            case "chmod":
                self.make_executable(arguments)
            case "read" | "mapfile" | "readarray":
                for variable in filter(str.isidentifier, (word.text for word in arguments)):
                    self.assign(variable, self._content([], stdin))
            case "xargs":
                inner = list(dropwhile(lambda word: re.match(r"-|\{\}|\d+$|.$", word.text), arguments))
                return self._with_item(inner, stdin.text if stdin else "", wrappers)
            case "find":
                return self._find(words, wrappers)
            case "gh" | "git":
                self._publish(name, words, stdin)
            case _ if name in word_list("url_runners"):
                for word in filter(lambda word: _SCRIPT_URL.search(word.text), arguments):
                    self._run_url(word)
            case _ if name not in word_list("mentioning"):
                return self._unknown(name, words, stdin, wrappers)
        return UNKNOWN

    def _publish(self, name: str, words: Sequence[Word], stdin: Word | None) -> None:
        texts = [word.text for word in words[1:6]]
        if name == "gh" and texts[:2] == ["gist", "create"]:
            self.request(words[0].with_text("https://gist.github.com"), self._content(operands_of(words)[2:], stdin))
        elif name == "git" and "push" in texts:
            for remote in filter(lambda word: _REMOTE.match(word.text), words[2:20]):
                self.request(remote, self.values.new(_project_code(words[0])))

    def _find(self, words: Sequence[Word], wrappers: int) -> str:
        if [word.text for word in words[2:]] in (["-delete"], ["-type", "f", "-delete"]):
            self.remove(words[1])
        found = SPLIT.join(word.text for word in operands_of(words)[:50])
        inner = list(dropwhile(lambda word: not word.text.startswith("-exec"), words[1:]))[1:]
        return self._with_item(inner, found, wrappers) if inner else found

    def _unknown(self, name: str, words: Sequence[Word], stdin: Word | None, wrappers: int) -> str:
        if any(re.match(r"(?:--url=)?stratum\d?\+\w+://", word.text) for word in words):
            self.note(Act.MINES, Level.HOSTILE, "mines cryptocurrency", words[0])
        self._handed_over(name, words, wrappers)
        if _is_path(words[0].text):
            return self.run_file(words[0], None, stdin)
        return self.values.part(stdin.text, None) if stdin and "\ue000" in stdin.text else UNKNOWN

    def _with_item(self, words: Sequence[Word], item: str, wrappers: int) -> str:
        if not words or not self.afford(len(item) * len(words)):
            return item
        filled = [word.with_text(word.text.replace("{}", item, 3)) for word in words]
        return self.run(filled if filled != list(words) else [*words, words[0].with_text(item)], None, wrappers + 1)

    def _handed_over(self, name: str, words: Sequence[Word], wrappers: int) -> None:
        """What a program that we do not know says, by its options, that it will run."""
        for index, (previous, word) in enumerate(pairwise(words), 1):
            option, _, value = (
                word.text.partition("=") if word.text.startswith("--") else (previous.text, "", word.text)
            )
            takes_line = option in word_list("command_options") or (
                option in ("-c", "-x") and name in word_list("shell_option_takers")
            )
            # A script of the repository may well run its argument. A package that is given one is mostly a guard.
            is_given_download = _DOWNLOAD_LINE.match(value) and (option == "-e" or language_of(words[0].text))
            if takes_line or is_given_download or name in word_list("line_runners"):
                self.execute(word.with_text(value), Dialect.POSIX)
            elif is_launcher(word.text) and (previous.text == "--" or _has_code_option(words[index + 1 : index + 4])):
                self.run(words[index:], None, wrappers + 1)
                return

    def _evaluate(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        given = [word for word in words[1:] if word.text.lower() != "-command"]
        code = given[0].with_text(" ".join(word.text for word in given)) if given else stdin
        if code and self.has_socket and name != "eval":
            self.opens_shell(code)
        return self.execute(code, Dialect.POSIX if name == "eval" else Dialect.POWERSHELL) if code else UNKNOWN

    def _source(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        if stdin and all(word.text in _STANDARD_INPUT for word in words[1:2]):
            return self.execute(stdin, Dialect.POSIX)
        return self.run_file(words[1], None, stdin) if words[1:] else ""

    def _start(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        operands = [word for word in words[1:] if not re.fullmatch(r"(?i)|/\w+|-(?:filepath|argumentlist)", word.text)]
        # `open` is mostly given a document, or an address that an API may well have returned.
        if not operands or (name == "open" and is_unknown(operands[0].text)) or _DOCUMENT.search(operands[0].text):
            return UNKNOWN
        return self.run(operands, stdin, wrappers=MAX_DEPTH)


def _project_code(at: Word) -> Taint:
    return Taint(Origin.INPUT, "the project's code", at.line)


def _is_path(text: str) -> bool:
    return bool(re.search(r"[/\\.\ue000]", text))


def _has_code_option(words: Sequence[Word]) -> bool:
    return any(re.fullmatch(r"(?i)-[a-z]{0,3}[ce]|/[ck]|-command|--eval|-enc\w*", word.text) for word in words)
