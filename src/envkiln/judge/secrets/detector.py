"""Searches a file's bytes for credentials. One RE2 pass finds which rules match at all, and most files match none."""

import hashlib
import posixpath
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import Any, Literal, NamedTuple, get_args

import re2

from envkiln.base.globs import is_among
from envkiln.judge.secrets.values import is_a_made_up_token, is_placeholder, looks_chosen, looks_generated, secret_rules
from envkiln.model.editions import editions, newest_edition
from envkiln.model.paths import RECORDS
from envkiln.model.variable_secrets import VariableSecrets

PRIVATE_KEY = "a private key"
_OVERLAP = 4096
"""The number of bytes by which chunks overlap, so that no credential is cut in two."""
_MOST_IN_A_FILE = 20
_ENDS_A_WORD = re.compile(rb"(?<!\\)(?<!%[\dA-F])[A-Za-z0-9]\Z")
_OUR_SPEC = f"/{RECORDS}/spec.json"
"""The path of the spec that envkiln stores in an image. It contains the text of the `run` steps."""
_SHORT_TOKEN = 24
_MOST_COUNTED = 6
_MORE_WORDS = re.compile(rb" +\w")
_A_BADGE = re.compile(rb"(?:\.svg|/badge|shields\.io)[^\s\"']*\Z")
"""A pattern for the URL of a README badge, whose token is public by design."""
Evidence = Literal["token", "generated", "chosen"]
"""The reason to suspect a value: it has a service's token format, it looks generated, or it could be a chosen password.
"""
_SUREST_FIRST = get_args(Evidence)
_Test = Literal["token", "likely", "password", "assignment"]


class Secret(NamedTuple):
    """A credential that was found. This record never contains the credential's value."""

    kind: str
    line: int
    evidence: Evidence
    mark: str
    """The first characters of the value's hash, which are too few to reveal the value."""

    def is_a_sample_at(self, path: str) -> bool:
        no_surer = _SUREST_FIRST[: _SUREST_FIRST.index(self.evidence) + 1]
        return any(re.search(paths, path) for evidence, paths in secret_rules().samples.items() if evidence in no_surer)


class _Rule(NamedTuple):
    kind: str
    test: _Test
    regex: Any


def secrets_in_file(path: str, chunks: Iterable[bytes]) -> tuple[Secret, ...]:
    """Return the credentials in a file, most certain first.

    In a binary file, search only the first chunk, which is where a checkpoint keeps its settings.
    """
    found: dict[str, Secret] = {}
    text, line, is_wide = b"", 1, False
    for number, chunk in enumerate(chunks):
        is_wide = is_wide or (not number and chunk.startswith((BOM_UTF16_LE, BOM_UTF16_BE)))
        line += text.count(b"\n", 0, -_OVERLAP)
        text = text[-_OVERLAP:] + (chunk.replace(b"\0", b"") if is_wide else chunk)
        is_binary = not number and b"\0" in text[:8000]
        for secret in [*(() if number else _by_name(path, text)), *_by_value(path, text, line, is_binary)]:
            found.setdefault(secret.mark, secret)
        if is_binary or len(found) >= _MOST_IN_A_FILE:
            break
    return tuple(sorted(found.values(), key=lambda secret: (_SUREST_FIRST.index(secret.evidence), secret.line)))


def secret_in_variable(name: str, value: str) -> Secret | None:
    if by_value := secrets_in_file("variable.txt", [value.encode(errors="surrogateescape")]):
        return by_value[0]
    return _secret("a credential", value) if _variables().holds(_as_a_variable(name), value) else None


def _by_name(path: str, text: bytes) -> Iterator[Secret]:
    """Yield a secret if the file's name shows that the whole file is a credential, as with `token` or
    `db_password.txt`.
    """
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    if is_among(f"/{path}", secret_rules().stores) and text.strip():
        yield _secret("stored credentials", text[:_OVERLAP].decode("latin-1"), 1, "generated")
    elif (
        len(text) < 200
        and re.fullmatch(rb"[!-~]+", text.strip())
        and suffix in ("", ".txt", ".token", ".secret", ".key")
    ):
        name, value = _as_a_variable(stem if suffix == ".txt" else stem + suffix), text.strip().decode()
        if _variables().by_name(name, value) and not is_placeholder(value) and value.count(":") < 2:
            yield _secret("a credential", value)


def _by_value(path: str, text: bytes, line: int, is_binary: bool) -> Iterator[Secret]:
    rules, any_of_them = _compiled()
    # The last pattern matches every text, so an empty result means that RE2 gave up. Then try every rule.
    for number in sorted(any_of_them.Match(text) or range(len(rules))):
        if number == len(rules) or (is_binary and rules[number].test not in ("token", "likely")):
            continue
        rule, counted_to, at_line = rules[number], 0, line
        for match in rule.regex.finditer(text):
            groups = {name.decode(): (value or b"").decode("latin-1") for name, value in match.groupdict().items()}
            value = groups.get("secret") or match.group().decode("latin-1")
            if rule.test != "token" and _A_BADGE.search(text[max(match.start() - 200, 0) : match.start()]):
                continue
            if rule.test == "assignment":
                value = value if groups["quote"] else value.partition(";")[0].rstrip(",)")
                # Text with more words after it is not a password, as in a translation of "password" or nsswitch.conf's
                # `passwd: files systemd`.
                is_a_phrase = not groups["name"].isupper() and _MORE_WORDS.match(text, match.end())
                # A comma or a space between name and value also occurs in prose and lists, so require a long, random
                # value.
                if groups["loosely"] and not (len(value) >= 16 and looks_generated(value)):
                    continue
                kind = _assigned(
                    groups["name"], value, bool(groups["quote"]), _holds_settings(path) and not is_a_phrase
                )
            else:
                kind = rule.kind if _is_real(rule, value, text, match.span(), _holds_settings(path)) else None
            if kind:
                at_line, counted_to = at_line + text.count(b"\n", counted_to, match.start()), match.start()
                yield _secret(kind, value, at_line, "token" if rule.test == "token" else None)


def _is_real(rule: _Rule, value: str, text: bytes, span: tuple[int, int], in_settings: bool) -> bool:
    start, end = span
    if rule.test == "password":
        return not is_placeholder(value) and (in_settings or looks_chosen(value))
    # Any short prefix occurs somewhere in long base64 or a protein sequence, so ignore a match inside a word.
    is_inside_a_word = (text[start : start + 1].isalnum() and _ENDS_A_WORD.search(text[max(start - 3, 0) : start])) or (
        end - start < _SHORT_TOKEN and text[end : end + 1].isalnum()
    )
    if is_inside_a_word or is_a_made_up_token(value):
        return False
    return rule.test == "token" or rule.kind == PRIVATE_KEY or looks_generated(value)


def _assigned(name: str, value: str, is_quoted: bool, in_settings: bool) -> str | None:
    variable = _as_a_variable(name)
    if not _variables().by_name(variable, value) or is_placeholder(value) or "://" in value:
        return None
    is_a_password = bool(re.search(r"PASSW(OR)?D|PASSPHRASE", variable))
    if in_settings and (name.isupper() or is_a_password):
        # Ignore a value that names another setting or a file.
        is_real = not re.fullmatch(r"[A-Z]+(_[A-Z]+)+|[\w./-]+\.[a-z_]+|.*\w[(\[].*", value)
    elif (is_quoted or in_settings) and (is_a_password or re.search(r"SECRET|API_?KEY|ACCESS_?(KEY|TOKEN)", variable)):
        is_a_name = not is_a_password and re.fullmatch(r"[a-z\d]+(-[a-z\d]+)+", value) and not looks_generated(value)
        is_real = looks_chosen(value) and not is_a_name
    else:
        is_real = len(value) >= 16 and looks_generated(value) and not re.search(r"\w[(\[]", value)
    return f"a value for {name[-60:].strip('-.')}" if is_real else None


def _holds_settings(path: str) -> bool:
    name = posixpath.basename(path)
    suffix = posixpath.splitext(name)[1][1:].lower()
    return (
        not suffix or suffix in secret_rules().settings or name.startswith((".env", "Dockerfile")) or path == _OUR_SPEC
    )


def _as_a_variable(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).upper()


def _secret(kind: str, value: str, line: int = 1, evidence: Evidence | None = None) -> Secret:
    # Example web applications come with a generated SECRET_KEY that protects nothing, so treat it as weak evidence.
    is_generated = kind == PRIVATE_KEY or (looks_generated(value) and not kind.endswith(" SECRET_KEY"))
    mark = hashlib.sha256(value.encode(errors="surrogateescape")).hexdigest()[:6]
    return Secret(kind, line, evidence or ("generated" if is_generated else "chosen"), mark)


def _variables() -> VariableSecrets:
    """Return the newest edition's rules for secrets in variables. They apply to images of every edition."""
    rules = editions()[newest_edition()].variable_secrets
    assert rules
    return rules


@cache
def _compiled() -> tuple[list[_Rule], Any]:
    known, options = secret_rules(), re2.Options()
    options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, 64 << 20
    patterns: list[tuple[str, _Test, str]] = [
        *((kind, "token", pattern) for plugin, kind in known.detect_secrets.items() for pattern in _patterns(plugin)),
        *((kind, "token", pattern) for kind, pattern in known.tokens.items()),
        *((kind, "likely", pattern) for kind, pattern in known.likely.items()),
        *((kind, "password", pattern) for kind, pattern in known.passwords.items()),
        ("", "assignment", known.assignment),
    ]
    any_of_them = re2.Set.SearchSet(options)
    for pattern in [*(pattern for _, _, pattern in patterns), r"\z"]:
        any_of_them.Add(_loosened(pattern).encode())
    any_of_them.Compile()
    return [_Rule(kind, test, re2.compile(pattern.encode(), options)) for kind, test, pattern in patterns], any_of_them


def _loosened(pattern: str) -> str:
    """Return a regular expression with smaller repeat counts, which matches everything that `pattern` does.

    Large counts, as in {200}, multiply the states of an RE2 set.
    """
    return re.sub(r"\{(\d+)(,\d*)?\}", lambda count: f"{{{min(int(count[1]), _MOST_COUNTED)},}}", pattern)


def _patterns(plugin: str) -> Iterator[str]:
    """Yield a detect-secrets plugin's patterns, rewritten for RE2, which has no lookahead and no repeat counts above
    1,000.
    """
    module, name = plugin.split(".")
    for regex in getattr(import_module(f"detect_secrets.plugins.{module}"), name).denylist:
        pattern = re.sub(r",\d{4}\}", ",}", regex.pattern.removesuffix(r"(?!\w)"))
        pattern = re.sub(r"\s", "", pattern) if regex.flags & re.VERBOSE else pattern
        yield f"(?i){pattern}" if regex.flags & re.IGNORECASE else pattern
