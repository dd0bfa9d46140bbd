"""Reads the modules that a `use` line may name."""

import re
from pathlib import Path
from typing import NamedTuple

from kinfold.model.faults import Fault, line_number, suggestion
from kinfold.model.filling import Scope
from kinfold.model.lexer import NAME, UNIT
from kinfold.model.outline import QUOTED, Item, Passage, outline

FOLDER = Path(__file__).with_name("modules")

_PRIVATE = re.compile(rf"{QUOTED}|#[^\n]*|(?<![\w}}])(_)")
_ARGUMENT = re.compile(rf"argument\s+({NAME})\s*({UNIT})?\s*(?:=\s*(\S.*))?", re.DOTALL)


class Argument(NamedTuple):
    unit: str | None
    default: Passage | None


class Bundled(NamedTuple):
    name: str
    text: str
    # What stands for the _ that starts a private name.
    prefix: str
    arguments: dict[str, Argument]
    items: list[Item]

    def line(self, position: int) -> str:
        return f"in module {self.name}, line {line_number(self.text, position)}"


def read_module(name: Passage, count: int, scope: Scope) -> Bundled:
    """For the module's use number `count`, which has private names of its own."""
    paths = {path.stem: path for path in sorted(FOLDER.glob("*.kin"))}
    if name.text not in paths:
        advice = suggestion(name.text, paths) or f" The modules are: {', '.join(paths)}."
        raise scope.fault(f"There is no module '{name.text}'.{advice}", name.start)
    prefix = f"_{name.text}__" if count == 1 else f"_{name.text}_{count}__"
    text = _PRIVATE.sub(lambda match: prefix if match[1] else match[0], paths[name.text].read_text("utf-8"))
    module = Bundled(name.text, text, prefix, {}, [])
    try:
        items = outline(text)
    except Fault as fault:
        inside = scope._replace(trail=(*scope.trail, module.line(fault.position)))
        raise inside.fault(str(fault), name.start) from None
    for item in items:
        if isinstance(item, Passage) and (match := _ARGUMENT.fullmatch(item.text)):
            module.arguments[match[1]] = Argument(match[2], item.part(match.start(3)) if match[3] else None)
        else:
            module.items.append(item)
    return module
