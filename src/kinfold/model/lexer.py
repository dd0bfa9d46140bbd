"""Text to tokens.

Lark's own lexer would reserve every keyword, and `dose`, `time` and `input` are natural names in this field.
Here a word is a keyword only where no name could stand.
"""

import re
from collections.abc import Iterator
from typing import Any

from lark import Token
from lark.lexer import Lexer

from kinfold.model import limits
from kinfold.model.faults import Fault

# fmt: off
OPENERS = {
    "format": "FORMAT", "model": "MODEL", "time": "TIME", "covariate": "_COVARIATE",
    "param": "PARAM", "random": "RANDOM", "correlation": "CORRELATION", "covariance": "CORRELATION",
    "state": "_STATE", "flow": "_FLOW", "dose": "_DOSE", "input": "_INPUT", "observe": "_OBSERVE",
    "uncertainty": "UNCERTAINTY", "seen": "SEEN", "prior": "_PRIOR", "order": "_ORDER", "value": "VALUE",
    "source": "DESCRIPTION", "drug": "DESCRIPTION", "population": "DESCRIPTION",
    "assumed": "CAVEAT", "unverified": "CAVEAT", "unknown": "CAVEAT", "start": "START",
    "not_for": "DESCRIPTION",
}
CLAUSES = {
    "range": "RANGE", "in": "IN", "between": "_BETWEEN", "per": "_PER", "fixed": "FIXED", "on": "_ON",
    "at": "_AT", "holds": "_HOLDS", "by": "_BY", "molar_mass": "_MOLAR_MASS", "when": "_WHEN",
}
RESERVED = {"if": "IF", "then": "_THEN", "else": "_ELSE", "and": "AND", "or": "OR", "not": "NOT"}
SYMBOLS = {
    "+": "PLUS", "-": "MINUS", "*": "TIMES", "/": "TIMES", "^": "POWER", "<": "LESS", ">": "GREATER",
    "<=": "COMPARISON", ">=": "COMPARISON", "==": "COMPARISON", "!=": "COMPARISON",
    "=": "_EQUALS", "~": "_TILDE", ",": "_COMMA", ":": "_COLON", "->": "_ARROW", "'": "_PRIME", "..": "_DOTS",
    "(": "_OPEN", ")": "_CLOSE", "{": "_OPEN_BRACE", "}": "_CLOSE_BRACE",
}
# fmt: on
_OPERAND_ENDS = {"NAME", "NUMBER", "STRING", "UNIT", "_CLOSE", "_CLOSE_BRACE"}
_REWRITTEN = {"PARAM", "RANDOM", "CORRELATION", "VALUE", "UNCERTAINTY", "SEEN", "CAVEAT"}
_ADVICE = {
    "**": " Write a power with ^.",
    "&": " Write 'and'.",
    "|": " Write 'or'.",
    "!": " Write 'not'.",
    ";": " Write one statement on each line, and start a comment with #.",
    "%": " A unit goes in square brackets: [%].",
    "[": " It is never closed.",
    '"': " It is never closed.",
}

NAME = r"[^\W\d]\w*"
NUMBER = r"(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
UNIT = r"\[[^\[\]\n]*\]"
STRING = r'"(?:[^"\\\n]|\\.)*+"'
# After the first word of a line, this makes it a name and not a keyword.
ASSIGNED = r"[^\S\n]*+(?:'|(?:\[[^\]\n]*\][^\S\n]*)?=)"

_TOKEN = re.compile(
    rf"""[^\S\n]*+(?:\#[^\n]*+)?(?:
      (?P<NAME>{NAME})
    | (?P<symbol>->|[<>=!]=|\.\.|\*(?!\*)|[-+/^<>=~,:'(){{}}])
    | (?P<NUMBER>{NUMBER})
    | (?P<newline>\n\s*|\Z)
    | (?P<UNIT>{UNIT})
    | (?P<STRING>{STRING})
    | (?P<other>\*\*|.)
    )""",
    re.VERBOSE,
)
_ASSIGNED = re.compile(ASSIGNED)
_MODEL_NAME = re.compile(r'[^\S\n]*+(?P<STRING>[^\s#"]+)')
_ESCAPES = {"\\": "\\", '"': '"', "n": "\n", "r": "\r"}
_ESCAPING = str.maketrans({character: f"\\{letter}" for letter, character in _ESCAPES.items()})


def quote(text: str) -> str:
    return f'"{text.translate(_ESCAPING)}"'


def unquote(token: str) -> str:
    if not token.startswith('"'):
        return str(token)
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), token[1:-1])


class StatementLexer(Lexer):
    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, text: Any) -> Iterator[Token]:  # type: ignore[override]
        opener = previous = ""
        brackets: list[int] = []
        end = tokens = 0
        while True:
            match = (previous == "MODEL" and _MODEL_NAME.match(text, end)) or _TOKEN.match(text, end)
            assert match and match.lastgroup
            kind = match.lastgroup
            word, start = match[kind], match.start(kind)
            if kind == "NAME":
                if len(word) > limits.NAME_LENGTH:
                    raise Fault(f"A name is limited to {limits.NAME_LENGTH} characters.", start)
                if word in RESERVED:
                    kind = RESERVED[word]
                elif previous in _OPERAND_ENDS:
                    kind = CLAUSES.get(word, kind)
                elif not opener and word in OPENERS and not _ASSIGNED.match(text, match.end()):
                    kind = OPENERS[word]
            elif kind == "symbol":
                kind = SYMBOLS[word]
                if word in "({":
                    brackets.append(start)
                    if len(brackets) > limits.BRACKET_DEPTH:
                        raise Fault(
                            f"Brackets are nested past the depth limit of {limits.BRACKET_DEPTH}.", start
                        )
                elif word in ")}" and brackets:
                    brackets.pop()
            elif kind == "newline":
                if brackets and not word:
                    raise Fault("This bracket is never closed.", brackets[-1])
                if opener and not brackets:
                    yield Token("STOP" if opener in _REWRITTEN else "_END", "", end)
                    opener, previous, tokens = "", "", 0
                if not word:
                    return
                end = match.end()
                continue
            elif kind == "other":
                raise Fault(f"{word!r} cannot stand here.{_ADVICE.get(word, '')}", start)
            opener, previous, end = opener or kind, kind, match.end()
            tokens += 1
            if tokens > limits.STATEMENT_TOKENS and opener != "SEEN":
                raise Fault(
                    f"A statement is limited to {limits.STATEMENT_TOKENS:,} names, numbers and signs. "
                    "Split the expression into definitions.",
                    start,
                )
            yield Token(kind, word, start)
