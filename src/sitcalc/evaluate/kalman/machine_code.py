"""Terms as machine code, by way of LLVM's text, and the loop that calls such functions in turn.

No operation is reordered or fused, so the results are those of `straight_line` on floats. Only
numbers and names made here reach the text, and nothing that a user wrote.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Mapping, Sequence
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.straight_line import is_square
from sitcalc.terms import Term, number_of, postorder
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import to_float

_INSTRUCTIONS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
# The functions of the C library, by the number of their arguments.
_UNARY = {"abs": "fabs"} | {op: op for op in ("sqrt", "exp", "log", "sin", "cos", "tan", "floor")}
_BINARY = {"**": "pow", "atan2": "atan2", "min": "fmin", "max": "fmax"}
_OPERATORS = {"var", "neg", *_INSTRUCTIONS, *_UNARY, *_BINARY}

_DECLARATIONS = "\n".join(
    f"declare double @{name}({parameters}) nounwind memory(none)"
    for names, parameters in ((_UNARY, "double"), (_BINARY, "double, double"))
    for name in names.values()
)

# Each function gets an array of pointers: to its output, and to each of its inputs. After each
# step they move on by their strides, in bytes.
_LOOP = """
define i64 @function(i64 %count, ptr %functions, i64 %width, ptr %pointers, ptr %strides) {
entry:
  br label %next
next:
  %done = phi i64 [0, %entry], [%more, %move]
  %is_left = icmp slt i64 %done, %count
  br i1 %is_left, label %step, label %end
step:
  %entry_of_step = getelementptr ptr, ptr %functions, i64 %done
  %function = load ptr, ptr %entry_of_step
  %is_taken = call i1 %function(ptr %pointers)
  %more = add i64 %done, 1
  br i1 %is_taken, label %move, label %end
move:
  %place = phi i64 [0, %step], [%next_place, %move]
  %at_pointer = getelementptr ptr, ptr %pointers, i64 %place
  %at_stride = getelementptr i64, ptr %strides, i64 %place
  %pointer = load ptr, ptr %at_pointer
  %stride = load i64, ptr %at_stride
  %moved = getelementptr i8, ptr %pointer, i64 %stride
  store ptr %moved, ptr %at_pointer
  %next_place = add i64 %place, 1
  %is_last = icmp eq i64 %next_place, %width
  br i1 %is_last, label %next, label %move
end:
  ret i64 %done
}
"""
_LOOP_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 5)


class Function(NamedTuple):
    """The code at `address` lasts as long as its `engine`."""

    address: int
    engine: Any


def function(
    inputs: Sequence[Sequence[Term | None]], outputs: Sequence[Term], limit: Term
) -> Function | None:
    """It fails where `limit` is over 1 or an output is not finite. None if it cannot be made."""
    nodes = postorder([*outputs, limit], lambda node: node.value is None)
    if not all(n.op in _OPERATORS or n.value is not None for n in nodes) or _llvm() is None:
        return None
    text = _Text(nodes, inputs)
    results = [text.of[output] for output in outputs]
    for place, result in enumerate(results):
        text.lines.append(f"store double {result}, ptr {text.cell(0, place)}")
    # A number less itself is 0 just if it is finite.
    total = reduce(partial(text.binary, "+"), results)
    checked = text.binary("+", text.of[limit], text.binary("-", total, total))
    text.lines.append(f"ret i1 {text.value(f'fcmp ole double {checked}, 1.0')}")
    body = "\n".join(text.lines)
    return _compiled(f"{_DECLARATIONS}\ndefine i1 @function(ptr %pointers) {{\n{body}\n}}")


def loop(
    functions: Mapping[int, Function], kinds: Integers, rows: Floats, tables: list[Floats]
) -> int:
    """Fill `rows` from the first on, and count the steps that were taken."""
    addresses = np.zeros(max(functions) + 1, np.int64)
    addresses[list(functions)] = [own.address for own in functions.values()]
    addresses, arrays = addresses[kinds], [rows[1:], rows, *tables]
    assert all(a.dtype == float and len(a) >= len(kinds) for a in arrays)
    assert all(a.shape[1] < 2 or a.strides[1] == a.itemsize for a in arrays)
    pointers = np.array([array.ctypes.data for array in arrays], np.int64)
    strides = np.array([array.strides[0] for array in arrays], np.int64)
    return _LOOP_TYPE(_loop().address)(
        len(kinds), addresses.ctypes.data, len(arrays), pointers.ctypes.data, strides.ctypes.data
    )


class _Text:
    """The body of a function, in which each instruction gives a new value."""

    def __init__(self, nodes: list[Term], inputs: Sequence[Sequence[Term | None]]) -> None:
        self.lines: list[str] = []
        self.of: dict[Term, str] = {}
        cells = {
            t: (group, i) for group, terms in enumerate(inputs, 1) for i, t in enumerate(terms)
        }
        for node in nodes:
            if node.value is not None:
                self.of[node] = "0x" + struct.pack(">d", to_float(number_of(node, {}))).hex()
            elif node.op == "var":
                self.of[node] = self.value(f"load double, ptr {self.cell(*cells[node])}")
            else:
                self.of[node] = self._applied(node)

    def value(self, instruction: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {instruction}")
        return f"%v{len(self.lines) - 1}"

    def cell(self, group: int, place: int) -> str:
        pointer = self.value(f"getelementptr ptr, ptr %pointers, i64 {group}")
        start = self.value(f"load ptr, ptr {pointer}")
        return self.value(f"getelementptr double, ptr {start}, i64 {place}")

    def binary(self, op: str, left: str, right: str) -> str:
        if op in _INSTRUCTIONS:
            return self.value(f"{_INSTRUCTIONS[op]} double {left}, {right}")
        return self.value(f"call double @{_BINARY[op]}(double {left}, double {right})")

    def _applied(self, node: Term) -> str:
        op, args = node.op, [self.of[arg] for arg in node.args]
        if op == "neg":
            return self.value(f"fneg double {args[0]}")
        if op in _UNARY:
            return self.value(f"call double @{_UNARY[op]}(double {args[0]})")
        if is_square(node):
            return self.binary("*", args[0], args[0])
        return reduce(partial(self.binary, op), args)


@cache
def _llvm() -> Any:
    """None where there is no build of llvmlite, or where a process may not make code."""
    try:
        from llvmlite import binding

        binding.check_jit_execution()
    except (ImportError, OSError):
        return None
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@cache
def _loop() -> Function:
    return _compiled(_LOOP)


def _compiled(text: str) -> Function:
    llvm = _llvm()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
    engine.finalize_object()
    return Function(engine.get_function_address("function"), engine)
