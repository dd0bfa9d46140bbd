"""A recorded program as LLVM's text, over vectors of doubles.

The function is `i64 kernel(ptr arguments, ptr workspace, i64 room, ptr next_group, i64 quota)`. It claims
the next `quota` groups of lanes from the shared counter and returns 0; or, if the workspace is too
small, does nothing and returns the number of vectors that it needs.
"""

import functools
import itertools
import struct

from kinfold.jit.analysis import walk
from kinfold.jit.elementary import EXPANSIONS
from kinfold.jit.memory import Array, Counter
from kinfold.jit.values import TRUE, Value, recording, tracer

# Only contraction into fused multiply-adds is allowed: other fast-math flags would lose NaN and infinity.
_REAL = {
    "add": "fadd contract {V} {0}, {1}",
    "sub": "fsub contract {V} {0}, {1}",
    "mul": "fmul contract {V} {0}, {1}",
    "div": "fdiv {V} {0}, {1}",
    "neg": "fneg contract {V} {0}",
    "abs": "call {V} @llvm.fabs.v{W}f64({V} {0})",
    "sqrt": "call {V} @llvm.sqrt.v{W}f64({V} {0})",
    "floor": "call {V} @llvm.floor.v{W}f64({V} {0})",
    "lt": "fcmp olt {V} {0}, {1}",
    "le": "fcmp ole {V} {0}, {1}",
    "eq": "fcmp oeq {V} {0}, {1}",
    "ne": "fcmp une {V} {0}, {1}",
    "and": "and {M} {0}, {1}",
    "or": "or {M} {0}, {1}",
    "not": "xor {M} {0}, splat (i1 true)",
    "where": "select {M} {0}, {V} {1}, {V} {2}",
    # In the chains below, `{_}` is the result of the instruction before.
    "real": "sitofp i64 {0} to double; insertelement {V} poison, double {_}, i32 0;"
    "shufflevector {V} {_}, {V} poison, {I} zeroinitializer",
    "highest": "fptosi {V} {0} to {I}; call i32 @llvm.vector.reduce.smax.v{W}i32({I} {_});"
    "sext i32 {_} to i64",
    "least": "icmp slt i64 {0}, {1}; select i1 {_}, i64 {0}, i64 {1}",
    "any": "bitcast {M} {0} to i{W}; icmp ne i{W} {_}, 0",
    # Adding 2^52 leaves a small whole number in the low bits, and the reverse.
    "power_of_two": "fadd {V} {0}, splat (double 4503599627371519.0); bitcast {V} {_} to {L};"
    "shl {L} {_}, splat (i64 52); bitcast {L} {_} to {V}",
    "exponent": "bitcast {V} {0} to {L}; lshr {L} {_}, splat (i64 52);"
    "or {L} {_}, splat (i64 u0x4330000000000000); bitcast {L} {_} to {V};"
    "fsub {V} {_}, splat (double 4503599627371519.0)",
    "mantissa": "bitcast {V} {0} to {L}; and {L} {_}, splat (i64 u0x000FFFFFFFFFFFFF);"
    "or {L} {_}, splat (i64 u0x3FF0000000000000); bitcast {L} {_} to {V}",
    "address": "fptosi {V} {0} to {I}; getelementptr {2}, ptr {1}, {I} {_}",
    "read float64": "call {V} @llvm.masked.gather.v{W}f64.v{W}p0"
    "({P} {0}, i32 8, {M} {1}, {V} zeroinitializer)",
    "read int32": "call {I} @llvm.masked.gather.v{W}i32.v{W}p0({P} {0}, i32 4, {M} {1}, {I} zeroinitializer);"
    "sitofp {I} {_} to {V}",
    "argument": "getelementptr i64, ptr %arguments, i64 {0}; load {1}, ptr {_}",
}
_DECLARATIONS = """
declare {V} @llvm.fabs.v{W}f64({V})
declare {V} @llvm.sqrt.v{W}f64({V})
declare {V} @llvm.floor.v{W}f64({V})
declare i32 @llvm.vector.reduce.smax.v{W}i32({I})
declare {V} @llvm.masked.gather.v{W}f64.v{W}p0({P}, i32, {M}, {V})
declare {I} @llvm.masked.gather.v{W}i32.v{W}p0({P}, i32, {M}, {I})
declare void @llvm.masked.scatter.v{W}f64.v{W}p0({V}, {P}, i32, {M})
"""


def to_llvm(program: list[Value], arguments: list[str], width: int) -> str:
    """`arguments` names the sizes and buffers in the order in which they are passed; the first is `lanes`."""
    return _Writer(arguments, width).function(program)


@functools.cache
def _expansion(op: str) -> tuple[Value, list[Value], Value]:
    with recording() as block:
        argument = tracer().record("argument", "real")
        result = EXPANSIONS[op](argument)
    return argument, block[1:], result


class _Writer:
    def __init__(self, arguments: list[str], width: int) -> None:
        self.arguments = arguments
        self.width = width
        elements = {"V": "double", "M": "i1", "I": "i32", "L": "i64", "P": "ptr"}
        self.types = {key: f"<{width} x {element}>" for key, element in elements.items()} | {"W": str(width)}
        self.lines: list[str] = []
        self.names: dict[Value | Array | Counter, str] = {}
        self.numbers = itertools.count()

    def function(self, program: list[Value]) -> str:
        arrays = {value.data: None for value in walk(program) if value.op in ("load", "store")}
        for counter in {value.data: None for value in walk(program) if value.op == "set"}:
            self.names[counter] = self.emit("alloca i64")
        used = "0"
        for array in arrays:
            if array.length.is_constant(1):
                self.names[array] = self.emit("alloca {V}")
            else:
                self.names[array] = self.emit("getelementptr {V}, ptr %workspace, i64 {0}", used)
                used = self.emit("add i64 {0}, {1}", used, self.length(array.length))
        lanes = self.emit(_REAL["argument"], "0", "i64")
        self.lines.append(f"%fits = icmp sle i64 {used}, %room\nbr i1 %fits, label %start, label %small")
        self.lines.append(f"small:\nret i64 {used}\ndone:\nret i64 0")
        self.lines.append(
            "start:\n%first = atomicrmw add ptr %next_group, i64 %quota monotonic\n"
            "%stop = add i64 %first, %quota\nbr label %claim\n"
            "claim:\n%group = phi i64 [%first, %start], [%following, %finished]\n"
            "%following = add i64 %group, 1\n%allowed = icmp slt i64 %group, %stop\n"
            "br i1 %allowed, label %take, label %done\n"
            f"take:\n%first_lane = mul i64 %group, {self.width}\n"
            f"%exists = icmp slt i64 %first_lane, {lanes}\nbr i1 %exists, label %work, label %done\nwork:"
        )
        self.block(program, "")
        self.lines.append("br label %finished\nfinished:\nbr label %claim")
        bits = self.width * 64
        return (
            _DECLARATIONS.format(**self.types)
            + "define i64 @kernel(ptr noalias %arguments, ptr noalias %workspace, i64 %room, "
            f'ptr %next_group, i64 %quota) nounwind "min-legal-vector-width"="{bits}" {{\nentry:\n'
            + "\n".join(self.lines)
            + "\n}\n"
        )

    def emit(self, template: str, *operands: str) -> str:
        name = ""
        for instruction in template.split(";"):
            text = instruction.format(*operands, _=name, **self.types)
            name = f"%v{next(self.numbers)}"
            self.lines.append(f"{name} = {text}")
        return name

    def name(self, value: Value) -> str:
        if value.op != "constant":
            return self.names[value]
        if value.kind == "real":
            return f"splat (double 0x{struct.pack('>d', value.data).hex()})"
        return str(value.data) if value.kind == "index" else f"splat (i1 {str(value.data).lower()})"

    def length(self, value: Value) -> str:
        """An array's length, worked out on entry from the sizes alone."""
        if value.op == "constant":
            return self.name(value)
        return self.pure(value, [self.length(arg) for arg in value.args])

    def block(self, block: list[Value], exit_label: str) -> None:
        for value in block:
            args = [self.name(arg) for arg in value.args]
            if value.op == "loop":
                self.loop(value, *args)
            elif value.op in ("if", "exit_unless"):
                label, condition = f"b{next(self.numbers)}", self.emit(_REAL["any"], args[0])
                otherwise = f"{label}.end" if value.op == "if" else exit_label
                self.lines.append(f"br i1 {condition}, label %{label}, label %{otherwise}\n{label}:")
                if value.op == "if":
                    self.block(value.body, "")
                    self.lines.append(f"br label %{otherwise}\n{otherwise}:")
            elif value.op == "set":
                self.lines.append(f"store i64 {args[0]}, ptr {self.names[value.data]}")
            elif value.op == "get":
                self.names[value] = self.emit("load i64, ptr {0}", self.names[value.data])
            elif value.op in ("load", "store", "read", "write"):
                self.names[value] = self.access(value, args)
            else:
                self.names[value] = self.pure(value, args)

    def loop(self, value: Value, start: str, stop: str) -> None:
        label = f"b{next(self.numbers)}"
        counter = self.names[value] = f"%{label}.counter"
        self.lines.append(
            f"br label %{label}.guard\n{label}.guard:\n%{label}.any = icmp slt i64 {start}, {stop}\n"
            f"br i1 %{label}.any, label %{label}, label %{label}.end\n{label}:\n"
            f"{counter} = phi i64 [{start}, %{label}.guard], [{counter}.next, %{label}.latch]"
        )
        self.block(value.body, f"{label}.end")
        # The empty assembly hides the counter from loop strength reduction, which would take four fifths
        # of the time to compile a fit, and gain nothing.
        self.lines.append(
            f"br label %{label}.latch\n{label}.latch:\n{counter}.plain = add i64 {counter}, 1\n"
            f'{counter}.next = call i64 asm "", "=r,0"(i64 {counter}.plain) nounwind memory(none)\n'
            f"%{label}.more = icmp slt i64 {counter}.next, {stop}\n"
            f"br i1 %{label}.more, label %{label}, label %{label}.end\n{label}.end:"
        )

    def pure(self, value: Value, args: list[str]) -> str:
        if value.op in ("variable", "detach"):
            return args[0]
        if value.op == "size":
            return self.emit(_REAL["argument"], str(self.arguments.index(value.data)), "i64")
        if value.op == "lane":
            offsets = ", ".join(f"double {offset}.0" for offset in range(self.width))
            return self.emit(_REAL["real"] + "; fadd {V} {_}, <{1}>", "%first_lane", offsets)
        if value.op in EXPANSIONS:
            argument, block, result = _expansion(value.op)
            self.names[argument] = args[0]
            self.block(block, "")
            return self.names[result]
        if value.kind == "index" and value.op not in ("highest", "least"):
            return self.emit(value.op + " nsw i64 {0}, {1}", *args)
        return self.emit(_REAL[value.op], *args)

    def access(self, value: Value, args: list[str]) -> str:
        vector = self.types["V"]
        if value.op in ("read", "write"):
            base = self.emit(_REAL["argument"], str(self.arguments.index(value.data.name)), "ptr")
            element = "double" if value.data.dtype == "float64" else "i32"
            address = self.emit(_REAL["address"], args[0], base, element)
            if value.op == "read":
                return self.emit(_REAL[f"read {value.data.dtype}"], address, args[1])
            scatter = "call void @llvm.masked.scatter.v{W}f64.v{W}p0({V} {0}, {P} {1}, i32 8, {M} {2})"
            self.lines.append(scatter.format(args[1], address, args[2], **self.types))
            return ""
        address = self.names[value.data]
        if not value.data.length.is_constant(1):
            # A constant term is added last, where it becomes the instruction's displacement.
            position = value.args[0]
            for term in position.args if position.op == "add" else (position,):
                address = self.emit("getelementptr inbounds {V}, ptr {0}, i64 {1}", address, self.name(term))
        if value.op == "load":
            return self.emit("load {V}, ptr {0}", address)
        stored = args[1]
        if value.args[2] is not TRUE:
            stored = self.emit(
                "load {V}, ptr {0}; select {M} {1}, {V} {2}, {V} {_}", address, args[2], stored
            )
        self.lines.append(f"store {vector} {stored}, ptr {address}")
        return ""
