"""What the programs that start no other do with their data: read, filter, pack, send, copy or delete it."""

import re
from collections.abc import Sequence
from itertools import dropwhile, pairwise

from mcptrust.commands.trace.behaviour import Level
from mcptrust.commands.trace.machine import Machine
from mcptrust.commands.trace.tables import pattern
from mcptrust.commands.trace.values import UNKNOWN, Origin, Taint
from mcptrust.commands.words import Word


class Utilities(Machine):
    """A method is named for its effect in the `programs` table of `data/commands.toml`."""

    def _content(self, paths: Sequence[Word], stdin: Word | None) -> str:
        """What a filter reads: the files that it names, or else its input."""
        given = self.input if stdin is None else stdin.text
        return "\n".join([given if path.text == "-" else self.read_file(path) for path in paths] or [given])

    def _print(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        texts = [word.text for word in dropwhile(lambda word: re.fullmatch(r"-[neEf]+|--", word.text), words[1:])]
        if name == "printf" and texts[1:]:
            values = iter(texts[1:])
            texts = [re.sub(r"%[sbq]", lambda _: next(values, ""), texts[0]), *values]
        text = ("/" if name == "join-path" else " ").join(texts)
        if name in ("dirname", "ls", "dir"):
            return self._environment(name, words, stdin) if text.lower() == "env:" else UNKNOWN
        is_escaped = name == "printf" or any(word.text == "-e" for word in words[1:2])
        if is_escaped and re.search(r"(?:\\x?[0-9a-fA-F]{2,3}){4}", text):
            return self.values.new(Taint(Origin.DECODED, line=words[0].line))
        return text.replace("\\n", "\n") if is_escaped else text

    def _read(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        return self._content(operands_of(words), stdin)

    def _filter(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        paths = [
            word.with_text(word.text.removeprefix("if=")) for word in operands_of(words) if not word.text.isdigit()
        ]
        return self.values.blend(self._content(paths, stdin), self._decode(name, words, None) if name == "rev" else "")

    def _convert(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        given = " ".join(word.text for word in words[1:])
        is_rot13 = name == "tr" and "n-za-m" in given.lower()
        return self.values.blend(self._content([], stdin), given, self._decode(name, words, None) if is_rot13 else "")

    def _select(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        operands = operands_of(words)
        selector = " ".join(word.text for word in words[1:])
        if name.endswith("awk") and "system(" in selector:
            self.walk_code(words[0].with_text(selector), "awk", None)
        files = [
            word
            for word in operands[1:]
            if re.fullmatch(r"\S*[./\ue000]\S*|~|\$\{?HOME\}?", word.text) and word.text != "."
        ]
        is_built = name == "jq" and re.search(r"(?<!\S)(?:-[a-z]*n[a-z]*|--null-input)\b", selector)
        content = self._content(files if stdin is None or is_built else [], Word("") if is_built else stdin)
        if is_built:
            return self.values.blend(content, selector)
        is_search = name in ("grep", "egrep", "rg") and not re.search(r"\w_\w+=?|\w=|(?<!\S)-[a-zA-Z]*[qclo]", selector)
        is_whole = (name == "jq" and not re.search(r"\.\w", selector)) or (name == "sed" and "p" not in selector)
        if is_search or is_whole or name == "convertfrom-json":
            return self.values.blend(content)
        key = re.search(r"[A-Z]+_[A-Z_]+", selector)
        return self.values.part(content, key[0] if key else selector if re.search(r"[a-z]{4}", selector) else None)

    def _codec(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        texts = [word.text for word in words]
        if "s_client" in texts:
            return self.connect(words[-1], stdin.text if stdin else "")
        if "--verify" in texts or "dgst" in texts:
            return self._verify(name, words, stdin)
        outputs = [word for previous, word in pairwise(words) if previous.text in ("-o", "-out", "--output")]
        files = [word for word in operands_of(words) if word not in outputs and re.search(r"[./\ue000]", word.text)]
        content = self.values.blend(self._content(files, stdin))
        if name == "uudecode" or any(map(pattern("decoding_options").fullmatch, texts[1:])):
            content += self._decode(name, words[:1], None)
        for path in outputs:
            self.write_file(path, path.with_text(content))
        return content

    def _decode(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        return self.values.new(Taint(Origin.DECODED, line=words[0].line))

    def _unpack(self, name: str, words: Sequence[Word], stdin: Word | None, *more: Taint) -> str:
        """Its input may be an archive, or a list of the files to pack."""
        operands, given = operands_of(words), [stdin.text, self.read_file(stdin)] if stdin else []
        content = self.values.blend(*map(self.read_file, operands), *given, self.values.new(*more))
        if name in ("gunzip", "zcat"):
            return self.values.blend(content) + self._decode(name, words, None)
        self.unpacked = [*self.unpacked, *self.values.taints(content, Origin.DOWNLOAD)][-4:]
        packed = self.values.new(*self.values.taints(content, Origin.CREDENTIALS, Origin.CONVERSATION, Origin.INPUT))
        for archive in [word for word in operands if re.search(r"\.(?:t?gz|tar|zip|7z|xz|bz2)$|\ue001$", word.text)][
            :1
        ]:
            self.write_file(archive, archive.with_text(packed))
        return content

    def _measure(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        return UNKNOWN

    def _verify(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        self.is_verified = True
        return UNKNOWN

    def _socket(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        line = " ".join(word.text for word in words[1:])
        if name == "socat":
            address = re.search(r"(?i)(?:tcp|udp|ssl|openssl)[\w-]*:([^:,\s]*)", line)
            host = words[0].with_text(address[1]) if address else None
            starts_program = address and re.search(r"(?i)(?:exec|system):", line)
        else:
            host = next((word for word in operands_of(words) if not word.text.isdigit()), words[0])
            starts_program = re.search(r"(?<!\S)(?:-[a-z]*[ec]|--(?:sh-)?exec)\s+(?![\d-])", line)
        if starts_program:
            self.opens_shell(words[0])
        return self.connect(host, stdin.text if stdin else "") if host else UNKNOWN

    def _lookup(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        return "".join([self.request(word, "") for word in operands_of(words)[:5] if "." in word.text]) or UNKNOWN

    def _transfer(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        operands = [word for previous, word in pairwise(words) if previous.text not in ("-i", "-e", "--exclude")]
        operands = [word for word in operands if not word.text.startswith("-")]
        if operands and re.match(r"[^/]*[:@]", operands[-1].text):
            self.request(operands[-1], self._content([*operands[:-1], Word("-")], stdin or Word("")))
        return UNKNOWN

    def _download(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        operands = operands_of(words)
        if name == "certutil" and any(word.text.lower() == "-decode" for word in words):
            answer = self._decode(name, words, None)
        elif address := next((word for word in operands if "://" in word.text), operands[0] if operands else None):
            sent = self._content(operands[1:], Word("")) if name == "uploadfile" else " ".join(w.text for w in operands)
            answer = self.request(address, sent)
        else:
            return UNKNOWN
        if operands and not name.startswith("upload") and not name.endswith(("string", "data")):
            self.write_file(operands[-1], operands[-1].with_text(answer))
        return answer

    def _copy(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        *sources, target = [word for word in operands_of(words) if not word.text.isdigit()] or [words[0]]
        for source in sources[:50]:
            content = target.with_text(self.read_file(source))
            inside = f"{target.text.rstrip('/')}/{source.text.rpartition('/')[2]}"
            self.write_file(target.with_text(inside), content)
            self.write_file(target, content)
        return UNKNOWN

    def _write(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        operands = operands_of(words)
        content = stdin or Word(self.input if name == "tee" else "")
        if name not in ("tee", "sponge") and operands[1:] and not (stdin and name == "out-file"):
            operands, content = operands[:1], operands[1]
        for path in operands[:50]:
            self.write_file(path, content)
        return content.text

    def _environment(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        operands = [word.text for word in operands_of(words)]
        if name == "printenv" and operands:
            return f"${{{operands[0]}}}"
        is_listing = [word.text.lower() for word in words[1:]] in ([], ["-p"], ["-0"], ["-x"], ["env:"])
        return self.values.new(Taint(Origin.CREDENTIALS, "the environment", words[0].line)) if is_listing else ""

    def _schedule(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        line = " ".join([name, *(word.text for word in words[1:])])
        if pattern("schedules_job").match(line):
            given = (word for previous, word in pairwise(words) if previous.text.lower() in ("/tr", "/d", "-value"))
            job = self._content(operands_of(words), stdin) if name == "crontab" else next(given, Word("")).text
            self.persist("a scheduled or start-up job", Level.UNASKED, words[0], words[0].with_text(job))
        return UNKNOWN

    def _remove(self, name: str, words: Sequence[Word], stdin: Word | None) -> str:
        if any(re.fullmatch(r"(?i)-[a-z]*r[a-z]*|--recursive", word.text) for word in words[1:]):
            for path in operands_of(words):
                self.remove(path)
        return ""


def operands_of(words: Sequence[Word]) -> list[Word]:
    return [word for word in words[1:] if word.text == "-" or not word.text.startswith("-")]
