"""Machine code for generated source, straight from LLVM.

Numba takes about a second for each hundred lines, to infer types that generated source already spells out: a name
that begins with `r` holds four floats, `parts` two, one that begins with `f` a float, and any other a whole number.
Here each line is translated by itself. The functions that it calls are compiled by Numba, once for all models.
"""

from __future__ import annotations

import ast
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

BOOL, INT, FLOAT = "i1", "i64", "double"
MEMORIES = {"ints": INT, "reals": FLOAT, "maps": "i8"}  # the arguments after `at`

_WIDENING = {(BOOL, INT): "zext", ("i8", INT): "zext", (BOOL, FLOAT): "uitofp", (INT, FLOAT): "sitofp"}
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.BitAnd: "and", ast.BitOr: "or"}
_COMPARISONS = {
    ast.Eq: ("eq", "oeq"), ast.NotEq: ("ne", "une"), ast.Lt: ("slt", "olt"), ast.LtE: ("sle", "ole"),
    ast.Gt: ("sgt", "ogt"), ast.GtE: ("sge", "oge"),
}  # fmt: skip
_WIDEST_RESULT = 4


class Scalar(NamedTuple):
    type: str  # LLVM's name for it, or else that of a memory
    text: str


Value = tuple[Scalar, ...]  # a number, or the floats of a tuple
Shape = tuple[str, ...]  # their types


class Callee(NamedTuple):
    """It takes the address of its floating results and then its arguments, and returns any whole result."""

    address: int
    takes: Sequence[Shape]
    gives: Shape


Linker = Callable[[str, tuple[Shape, ...]], Callee]  # by a function's name and the shapes of its arguments


class Compiled(NamedTuple):
    addresses: list[int]  # of the functions, in their order
    engine: Any  # which owns their code


def compile_source(source: str, link: Linker) -> Compiled:
    """Each function is `f(at, ints, reals, maps) -> int`."""
    import llvmlite.binding as llvm

    functions = [each for each in ast.parse(source).body if isinstance(each, ast.FunctionDef)]
    text = "\n".join(
        [*(_Function(link).translate(each) for each in functions), "declare double @llvm.fabs.f64(double)"]
    )
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=1, jit=True)
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = llvm.get_process_triple(), str(machine.target_data)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return Compiled([engine.get_function_address(each.name) for each in functions], engine)


class _Function:
    def __init__(self, link: Linker) -> None:
        self._link, self._numbers = link, count()
        self._lines: list[str] = []
        self._locals: dict[str, Value] = {}  # the addresses of each one's parts

    def translate(self, function: ast.FunctionDef) -> str:
        self._store("at", (Scalar(INT, "%at"),))
        self._block(function.body)
        memories = ", ".join(f"{cell}* noalias %{name}" for name, cell in MEMORIES.items())
        slots = [f"{part.text} = alloca {part.type}" for parts in self._locals.values() for part in parts]
        head = f"define i64 @{function.name}(i64 %at, {memories}) nounwind {{"
        return "\n".join(
            [head, f"%results = alloca double, i32 {_WIDEST_RESULT}", *slots, *self._lines, "unreachable", "}"]
        )

    # Statements

    def _block(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign([target], value):
                    self._assign(target, self._value(value))
                case ast.AugAssign(target, operator, value):
                    self._assign(target, self._value(ast.BinOp(target, operator, value)))
                case ast.If(test, body, orelse):
                    self._branch(test, partial(self._block, body), partial(self._block, orelse))
                case ast.For(ast.Name(name), ast.Call(_, [end]), body):
                    self._store(name, (Scalar(INT, "0"),))
                    self._loop(ast.Name(name), end, body)
                case ast.Return(value) if value:
                    self._lines += [f"ret i64 {self._as(INT, value)}", f"{self._label()}:"]
                case ast.Expr(value):
                    self._value(value)
                case _:
                    assert isinstance(statement, ast.Pass), ast.dump(statement)

    def _branch(self, test: ast.expr, *arms: Callable[[], object]) -> None:
        *labels, end = self._label(), self._label(), self._label()
        self._lines.append(f"br i1 {self._as(BOOL, test)}, label %{labels[0]}, label %{labels[1]}")
        for label, write in zip(labels, arms, strict=True):
            self._lines.append(f"{label}:")
            write()
            self._lines.append(f"br label %{end}")
        self._lines.append(f"{end}:")

    def _loop(self, counter: ast.Name, end: ast.expr, body: list[ast.stmt]) -> None:
        def repeat() -> None:
            self._block([*body, ast.AugAssign(counter, ast.Add(), ast.Constant(1))])
            self._lines += [f"br label %{top}", f"{self._label()}:"]

        top = self._label()
        self._lines += [f"br label %{top}", f"{top}:"]
        self._branch(ast.Compare(counter, [ast.Lt()], [end]), repeat, lambda: None)

    def _assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self._store(target.id, value)
        else:
            self._write(self._cell(target), value[0])

    def _store(self, name: str, value: Value) -> None:
        for place, part in zip(self._local(name), value, strict=True):
            self._write(place, part)

    def _write(self, place: Scalar, value: Scalar) -> None:
        self._lines.append(f"store {place.type} {self._converted(place.type, value)}, {place.type}* {place.text}")

    def _local(self, name: str) -> Value:
        if name not in self._locals:
            shape = (FLOAT,) * ({"r": 4, "p": 2, "f": 1}.get(name[0], 0)) or (INT,)
            self._locals[name] = self._slots(shape)
        return self._locals[name]

    # Expressions

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(float(number)):
                return (Scalar(FLOAT, f"0x{struct.pack('>d', number).hex()}"),)
            case ast.Constant(int(number)):
                return (Scalar(BOOL if isinstance(number, bool) else INT, str(int(number))),)
            case ast.Name(name) if name in MEMORIES:
                return (Scalar(name, f"%{name}"),)
            case ast.Name(name):
                return tuple(map(self._read, self._local(name)))
            case ast.Subscript():
                found = self._read(self._cell(node))
                return (found if found.type == FLOAT else Scalar(INT, self._converted(INT, found)),)
            case ast.UnaryOp(ast.Not(), operand):
                return (self._emit(BOOL, f"xor i1 {self._as(BOOL, operand)}, 1"),)
            case ast.UnaryOp(ast.USub(), operand):
                return (self._negated(*self._value(operand)),)
            case ast.BinOp(left, operator, right):
                return (self._arithmetic(operator, *self._value(left), *self._value(right)),)
            case ast.Compare(left, operators, others):
                sides = [self._value(each)[0] for each in (left, *others)]
                first, *tests = (self._compared(*each) for each in zip(operators, sides, sides[1:], strict=False))
                return (self._arithmetic(ast.BitAnd(), first, *tests) if tests else first,)
            case ast.BoolOp(operator, [first, *others]):
                rest = ast.BoolOp(operator, others) if others[1:] else others[0]
                arms = (rest, ast.Constant(False)) if isinstance(operator, ast.And) else (ast.Constant(True), rest)
                return self._choice(first, *arms)
            case ast.IfExp(test, then, otherwise):
                return self._choice(test, then, otherwise)
            case ast.Call(ast.Name(name), arguments):
                return self._call(name, list(map(self._value, arguments)))
        raise AssertionError(ast.dump(node))

    def _choice(self, test: ast.expr, *arms: ast.expr) -> Value:
        """Only one arm is run. Their common type is known once both are written, so each leaves a gap for its store."""
        ends: list[tuple[int, Value]] = []
        self._branch(test, *(lambda arm=arm: ends.append(self._ending(arm)) for arm in arms))
        places = self._slots([_widest(*pair) for pair in zip(*(value for _, value in ends), strict=True)])
        self._locals[places[0].text], written = places, self._lines
        for gap, value in ends:
            self._lines = []
            for place, part in zip(places, value, strict=True):
                self._write(place, part)
            written[gap] = "\n".join(self._lines)
        self._lines = written
        return tuple(map(self._read, places))

    def _ending(self, arm: ast.expr) -> tuple[int, Value]:
        value = self._value(arm)
        self._lines.append("")
        return len(self._lines) - 1, value

    def _arithmetic(self, operator: ast.operator, left: Scalar, right: Scalar) -> Scalar:
        if isinstance(operator, ast.FloorDiv | ast.Mod):
            return self._divided(self._converted(INT, left), self._converted(INT, right))[isinstance(operator, ast.Mod)]
        word = _ARITHMETIC[type(operator)]
        least = FLOAT if word == "div" else BOOL if word in ("and", "or") else INT
        kind = _widest(left, right, Scalar(least, ""))
        operands = f"{self._converted(kind, left)}, {self._converted(kind, right)}"
        return self._emit(kind, f"{'f' * (kind == FLOAT)}{word} {kind} {operands}")

    def _divided(self, top: str, bottom: str) -> tuple[Scalar, Scalar]:
        """Python's quotient and remainder. The processor would trap on the smallest number over -1."""

        def whole(instruction: str) -> str:
            return self._emit(INT, instruction).text

        is_minus_one = whole(f"icmp eq i64 {bottom}, -1")
        divisor = whole(f"select i1 {is_minus_one}, i64 1, i64 {bottom}")
        top = whole(f"select i1 {is_minus_one}, i64 {whole(f'sub i64 0, {top}')}, i64 {top}")
        quotient, rest = whole(f"sdiv i64 {top}, {divisor}"), whole(f"srem i64 {top}, {divisor}")
        signs_differ = whole(f"icmp slt i64 {whole(f'xor i64 {rest}, {divisor}')}, 0")
        is_inexact = whole(f"icmp ne i64 {rest}, 0")
        fix = whole(f"sext i1 {whole(f'and i1 {signs_differ}, {is_inexact}')} to i64")
        added = whole(f"and i64 {fix}, {divisor}")
        return self._emit(INT, f"add i64 {quotient}, {fix}"), self._emit(INT, f"add i64 {rest}, {added}")

    def _compared(self, operator: ast.cmpop, left: Scalar, right: Scalar) -> Scalar:
        kind, (signed, ordered) = _widest(left, right, Scalar(INT, "")), _COMPARISONS[type(operator)]
        test = f"fcmp {ordered}" if kind == FLOAT else f"icmp {signed}"
        return self._emit(BOOL, f"{test} {kind} {self._converted(kind, left)}, {self._converted(kind, right)}")

    def _negated(self, value: Scalar) -> Scalar:
        if value.type == FLOAT:
            return self._emit(FLOAT, f"fneg double {value.text}")
        return self._emit(INT, f"sub i64 0, {self._converted(INT, value)}")

    def _call(self, name: str, arguments: list[Value]) -> Value:
        first = arguments[0][0]
        if name in ("int", "float"):
            return (Scalar(kind := INT if name == "int" else FLOAT, self._converted(kind, first)),)
        if name == "abs" and first.type == FLOAT:
            return (self._emit(FLOAT, f"call double @llvm.fabs.f64(double {first.text})"),)
        if name == "abs":
            is_negative, opposite = self._compared(ast.Lt(), first, Scalar(INT, "0")), self._negated(first)
            return (self._emit(INT, f"select i1 {is_negative.text}, i64 {opposite.text}, i64 {first.text}"),)
        callee = self._link(name, tuple(tuple(part.type for part in each) for each in arguments))
        kinds, given = ["double*"], ["%results"]
        for shape, argument in zip(callee.takes, arguments, strict=True):
            kinds += map(declared, shape)
            given += [self._converted(kind, part) for kind, part in zip(shape, argument, strict=True)]
        target = f"inttoptr (i64 {callee.address} to i64 ({', '.join(kinds)})*)"
        whole = self._emit(INT, f"call i64 {target}({', '.join(map(' '.join, zip(kinds, given, strict=True)))})")
        if FLOAT not in callee.gives:
            return (whole,)
        return tuple(self._read(self._element(FLOAT, "%results", str(at))) for at in range(len(callee.gives)))

    # Instructions

    def _as(self, kind: str, node: ast.expr) -> str:
        return self._converted(kind, *self._value(node))

    def _converted(self, kind: str, value: Scalar) -> str:
        if value.type == kind:
            return value.text
        if kind == BOOL:
            return self._compared(ast.NotEq(), value, Scalar(INT, "0")).text
        return self._emit(kind, f"{_WIDENING[value.type, kind]} {value.type} {value.text} to {kind}").text

    def _cell(self, node: ast.expr) -> Scalar:
        assert isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name)
        return self._element(MEMORIES[node.value.id], f"%{node.value.id}", self._as(INT, node.slice))

    def _element(self, kind: str, memory: str, index: str) -> Scalar:
        return self._emit(kind, f"getelementptr inbounds {kind}, {kind}* {memory}, i64 {index}")

    def _read(self, place: Scalar) -> Scalar:
        return self._emit(place.type, f"load {place.type}, {place.type}* {place.text}")

    def _slots(self, shape: Iterable[str]) -> Value:
        return tuple(Scalar(kind, f"%s{next(self._numbers)}") for kind in shape)

    def _emit(self, kind: str, instruction: str) -> Scalar:
        self._lines.append(f"{(name := f'%v{next(self._numbers)}')} = {instruction}")
        return Scalar(kind, name)

    def _label(self) -> str:
        return f"b{next(self._numbers)}"


def declared(kind: str) -> str:
    """A memory is an address."""
    return f"{MEMORIES[kind]}*" if kind in MEMORIES else kind


def _widest(*values: Scalar) -> str:
    return max((each.type for each in values), key=(BOOL, INT, FLOAT).index)
