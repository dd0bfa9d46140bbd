"""Abbreviated code as statements. `THETA(1)`, `A(2)` and `DADT(2)` are names like any other."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kinfold.interop.algebra import ONE, ZERO, apply, call, name, number
from kinfold.interop.nonmem.grammar import Node, fortran_number, subtrees, text_of, tokens
from kinfold.interop.nonmem.stream import Record
from kinfold.interop.sequence import Assign, Branch, Program, Statement, assignments
from kinfold.model.trees import Expression

# Assigned by a statement that has no translation, so that it counts only where its branch can run.
OBSTACLE = "!"
# Assigned by EXIT.
EXIT = "!EXIT"

_OPERATORS = {
    "lor": "or", "land": "and", "lnot": "not", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">",
    "ge": ">=", "pos_op": "+", "neg_op": "-", "add_op": "+", "sub_op": "-", "mul_op": "*", "div_op": "/",
    "pow_op": "^",
}  # fmt: skip
_PLAIN = {
    "GAMLN": "lgamma",
    "ALOG": "log",
    "ALOG10": "log10",
    **{d + f.upper(): f for f in ("exp", "log", "log10", "sqrt", "abs", "sin", "cos") for d in ("", "D")},
}
_EXTREMES = {"MIN": "min", "MAX": "max", "DMIN1": "min", "DMAX1": "max"}
# The protected functions clip their argument: the function, the side and the limit.
_SMALL = number(2.8e-103)
_PROTECTED = {
    "PEXP": ("exp", "min", number(100)), "PLOG": ("log", "max", _SMALL), "PLOG10": ("log10", "max", _SMALL),
    "PSQRT": ("sqrt", "max", ZERO), "PHE": ("", "min", number(100)), "PNP": ("", "max", _SMALL),
    "PNG": ("", "max", ZERO),
}  # fmt: skip
_KEYWORDS = {
    "IF", "THEN", "ELSE", "ELSEIF", "END", "ENDIF", "DO", "WHILE", "DOWHILE", "ENDDO", "EXIT", "RETURN",
}  # fmt: skip
_ARRAYS = {"THETA", "ETA", "EPS", "ERR", "OMEGA", "SIGMA"}
_WORD = re.compile(
    r"\.(?:AND|OR|NOT|EQ|NE|LT|LE|GT|GE)\.|(?:\d+(?:\.(?![A-Z]{2,3}\.)\d*)?|\.\d+)(?:[ED][-+]?\d+)?"
    r"|(?P<word>[A-Z]\w*)(?P<bracket>\s*\((?P<index>\s*\w+\s*(?:,\s*\d+\s*)?\))?)?"
)
_INDEXED = {"A", "A_0", "A_U", "DADT", "MTIME", "MPAST", "MNEXT", "COM", "MIXP"}
_OUTPUT = r"(?:WRITE|PRINT|OPEN|CLOSE|REWIND)\b(?!\s*=).*"
_DECLARATION = re.compile(
    rf"$|[!;]|C\s(?!\s*=)|(FIRST|MAIN|LAST)\s*$|(USE|COMMON|INTEGER|REAL|DOUBLE|LOGICAL|CHARACTER|DIMENSION)\b|{_OUTPUT}"
    r"|(IMAX|MXSTP\w*|MAXFCN)\s*="
)
_CALLS = {"ONCE": 1, "NEW": 0, "OBS": 0, "EVERY": -1, "NON": -2}


def without(statements: Sequence[Statement], variables: Sequence[str]) -> list[Statement]:
    return [
        each
        if isinstance(each, Assign)
        else replace(each, then=without(each.then, variables), otherwise=without(each.otherwise, variables))
        for each in statements
        if not (isinstance(each, Assign) and each.name in variables)
    ]


@dataclass(frozen=True)
class Reader:
    record: Record
    program: Program
    # What $ABBREVIATED REPLACE and $MODEL make of a name, such as `A(DEPOT)`.
    replacements: Mapping[str, Expression]

    def statements(self) -> list[Statement]:
        lines = re.sub(r"(?m)^(?![ \t]*\")(.*?);.*", r"\1", self.record.text).upper().split("\n")
        text = "".join(self._prepared(line.strip(), self.record.line + k) for k, line in enumerate(lines))
        tree = self.record.parsed("code", text, self.program.refusals)
        return self._body(tree) if tree else []

    def _prepared(self, line: str, at: int) -> str:
        """The line in the part of the language that the grammar has."""
        if line.startswith('"'):
            target = re.match(r'"\s*(?!Y\b|F\b)(\w+)\s*=', line)
            line = (
                "" if _DECLARATION.match(line[1:].strip()) else f"{target[1] if target else 'X__'}=VERBATIM()"
            )
        elif pseudo := re.fullmatch(rf"\([A-Z\s]*?\b({'|'.join(_CALLS)})[A-Z\s-]*\)", line):
            line = f"CALLFL={_CALLS[pseudo[1]]}"
        elif re.match(rf"(IF\s*\(.*\)\s*)?{_OUTPUT}|INCLUDE\s+\S*NONMEM_RESERVED|COMRES\s*=", line):
            line = ""
        line = re.sub(r"\bCALL\s+RANDOM\s*\(.*,(.*)\)", r"\1=RANDOM()", line)
        line = re.sub(
            r"\b(?:CALL|(INCLUDE))\s+(\w*).*|\bRETURN$", lambda m: f"X__={m[1] or m[2] or 'RETURN'}()", line
        )
        line = re.sub(r"^(END|ELSE|DO)\s+(IF|DO|WHILE)\b", r"\1\2", line)
        line = re.sub(r"\.(EQ|NE)N\.", r".\1.", line).replace("()", "(0)")
        line = re.sub(r"\bA_INITIAL(?=\s*\()", "A_0", line)
        return _WORD.sub(self._marked, line) + "\n"

    def _marked(self, match: re.Match[str]) -> str:
        word, rest = match["word"], match["bracket"] or ""
        if word is None:
            return f" {match[0]} " if match[0].endswith(".") else match[0]
        if word in _KEYWORDS or (word in _ARRAYS and rest):
            return word + (rest if match["index"] or not rest else "(")
        is_element = match["index"] and (word in _INDEXED or not match.string[: match.start()].strip())
        if not rest or is_element:
            return f"V__{word}{rest}"
        return f"F__{word}(" + _WORD.sub(self._marked, match["index"] or "")

    def _body(self, node: Node) -> list[Statement]:
        return [done for each in subtrees(node, "statement") for done in self._statement(subtrees(each)[0])]

    def _statement(self, node: Node) -> list[Statement]:
        line, parts = self.record.line_of(tokens(node)[0]), subtrees(node)
        match node.data:
            case "assignment":
                target = self._expression(parts[0], line).word
                return [
                    Assign(
                        f"{OBSTACLE}{line}" if target == "X__" else target,
                        self._expression(parts[1], line),
                        line,
                    )
                ]
            case "logical_if":
                return [Branch(self._expression(parts[0], line), self._statement(parts[1]), [], line)]
            case "block_if":
                rest: list[Statement] = []
                for part in reversed(parts[:-1]):
                    at, body = self.record.line_of(tokens(part)[0]), self._body(part)
                    conditions = subtrees(part, "bool_expr")
                    rest = (
                        [Branch(self._expression(conditions[0], at), body, rest, at)] if conditions else body
                    )
                return rest
            case "while":
                gap = self.program.gap(line, "a DO WHILE loop")
                return [replace(each, expression=gap) for each in assignments(self._body(node))]
        return [Assign(EXIT, ONE, line)]

    def _expression(self, node: Node, line: int) -> Expression:
        if node.data == "number":
            return number(fortran_number(text_of(node)))
        if node.data in ("symbol", "assignable"):
            word = re.sub(r"(?<=[(,])0+(?=\d)", "", text_of(node).replace("V__", ""))
            return self.replacements.get(word) or name(word)
        parts = subtrees(node)
        operands = [self._expression(each, line) for each in parts if each.data not in _OPERATORS]
        if node.data == "img":
            return self._function(tokens(node)[0].removeprefix("F__"), operands, line)
        for word in (_OPERATORS[each.data] for each in parts if each.data in _OPERATORS):
            # The grammar takes the sign of -2**2 as part of the number.
            if word == "^" and parts[0].data == "number" and operands[0].number < 0:
                return apply("-", apply("^", apply("-", operands[0]), operands[1]))
            return apply(word, *operands)
        return operands[0]

    def _function(self, word: str, arguments: list[Expression], line: int) -> Expression:
        x = arguments[0]
        if word in _EXTREMES and len(arguments) > 1:
            return call(_EXTREMES[word], *arguments)
        if len(arguments) == 1:
            if word in _PLAIN:
                return call(_PLAIN[word], x)
            if word in ("TAN", "DTAN"):
                return apply("/", call("sin", x), call("cos", x))
            if word in _PROTECTED:
                function, side, limit = _PROTECTED[word]
                return call(function, call(side, x, limit)) if function else call(side, x, limit)
            if word in ("PZR", "PDZ"):
                kept = apply("if", apply("<", call("abs", x), _SMALL), _SMALL, x)
                return kept if word == "PZR" else apply("/", ONE, kept)
        if word == "VERBATIM":
            return self.program.gap(line, "verbatim code")
        # The call stays, for the one use of PHI that has a translation.
        return call(
            word, *arguments, self.program.gap(line, "a function or routine that kinfold lacks", word)
        )
