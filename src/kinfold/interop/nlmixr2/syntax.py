"""R source as a tree. As in R itself, an operator, a block or an `if` is a call."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Literal

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from kinfold.errors import InputError

# Deeper trees would overflow the stack of whatever walks them. A sum is as deep as it is long.
_DEEPEST = 150
_COMPLETE = {"NAME", "NUMBER", "STRING", "RPAR", "RSQB", "RBRACE"}
_HEADS = {"IF", "FOR", "WHILE", "FUNCTION"}
_SYNONYMS = {"**": "^", "&&": "&", "||": "|", "<<-": "<-"}
ASSIGNMENTS = ("<-", "=")


@dataclass(frozen=True)
class Term:
    kind: Literal["number", "string", "name", "call"]
    # The number as written, the text, the name, or the function; empty if a call's function is no name.
    word: str
    line: int
    arguments: tuple["Term", ...] = ()
    depth: int = 0

    def is_call(self, *functions: str) -> bool:
        return self.kind == "call" and self.word in functions

    def walk(self) -> Iterator["Term"]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    def operands(self, sign: str) -> list["Term"]:
        """Of `a + b + c`."""
        if self.is_call(sign) and len(self.arguments) == 2:
            return [*self.arguments[0].operands(sign), self.arguments[1]]
        return [self]


class _TooDeep(Exception):
    pass


def parse(text: str, file: str) -> Term:
    """The whole file, as a block."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    try:
        tree: Any = _parser().parse(text)
    except UnexpectedInput as error:
        token = getattr(error, "token", None)
        found = (
            "the end of the file" if token == "" else repr(str(token or text[error.pos_in_stream or 0])[:40])
        )
        raise InputError(
            f"{file}, line {error.line}: this is not R that kinfold can read, at {found}."
        ) from None
    except _TooDeep as error:
        limit = f"more than {_DEEPEST} operations deep. Split it into several assignments"
        raise InputError(f"{file}, line {error}: this expression is {limit}.") from None
    assert isinstance(tree, Term)
    return tree


def _call(word: str, line: int | None, *arguments: Term) -> Term:
    depth = 1 + max((each.depth for each in arguments), default=0)
    if depth > _DEEPEST:
        raise _TooDeep(line)
    return Term("call", _SYNONYMS.get(word, word), line or 0, arguments, depth)


@v_args(inline=True)
class _Builder(Transformer[Token, Term]):
    def start(self, *statements: Term) -> Term:
        return _call("{", 1, *statements)

    def block(self, brace: Token, *statements: Term) -> Term:
        return _call("{", brace.line, *statements)

    def binary(self, left: Term, sign: Token, right: Term) -> Term:
        return (
            _call("<-", left.line, right, left) if sign == "->" else _call(str(sign), left.line, left, right)
        )

    def unary(self, sign: Token, operand: Term) -> Term:
        return _call(str(sign), sign.line, operand)

    def arguments(self, *given: Term) -> tuple[Term, ...]:
        return given

    def call(self, function: Term, given: tuple[Term, ...]) -> Term:
        if function.is_call("::"):
            function = function.arguments[1]
        if function.kind == "name":
            return _call(function.word, function.line, *given)
        return _call("", function.line, function, *given)

    def index(self, whole: Term, bracket: Token, given: tuple[Term, ...]) -> Term:
        return _call("[", bracket.line, whole, *given)

    def member(self, whole: Term, sign: Token, part: Token) -> Term:
        return _call(sign[:2], sign.line, whole, self.name(part))

    def branch(self, keyword: Token, *parts: Term) -> Term:
        return _call("if", keyword.line, *parts)

    def function(self, keyword: Token, given: tuple[Term, ...], body: Term) -> Term:
        return _call("function", keyword.line, *given, body)

    def loop(self, keyword: Token, *parts: Term | Token) -> Term:
        return _call(str(keyword), keyword.line, *(part for part in parts if isinstance(part, Term)))

    def number(self, token: Token) -> Term:
        return Term("number", token.removesuffix("L"), token.line or 0)

    def string(self, token: Token) -> Term:
        return Term("string", re.sub(r"\\([\\\"'])", r"\1", token[1:-1]), token.line or 0)

    def name(self, token: Token) -> Term:
        return Term("name", token.strip("`"), token.line or 0)


class _LineEnds:
    """Drops the line ends inside brackets, after an unfinished expression, and before `else`."""

    always_accept = ()

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        # For each open bracket, the token before it. `x[[1]]` is read as `x[1]`.
        opened: list[tuple[str, str]] = []
        previous, finished, held = "", False, None
        for token in stream:
            if token.type == "_END":
                if finished and (not opened or opened[-1][0] == "BRACE"):
                    held = token
                continue
            if held and token.type != "_ELSE":
                yield held
            held, finished, doubled = None, token.type in _COMPLETE, False
            if token.type in ("LPAR", "BRACKET", "BRACE"):
                opened.append((token.type, previous))
                doubled = token.type == previous == "BRACKET"
            elif token.type in ("RPAR", "RSQB", "RBRACE") and opened:
                bracket, before = opened.pop()
                finished, doubled = bracket != "LPAR" or before not in _HEADS, bracket == before == "BRACKET"
            previous = token.type
            if not doubled:
                yield token


@functools.cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("r.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", postlex=_LineEnds(), transformer=_Builder())
