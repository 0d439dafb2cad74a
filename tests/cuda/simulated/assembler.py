"""Turns PTX into the flat listing that machine/program.cpp reads.

Names become places in a warp's frame, calls are written in, and the rarer forms of an instruction become
sequences of its plain form.
"""

import re
from collections import ChainMap
from dataclasses import dataclass
from itertools import pairwise

from tests.cuda.simulated import ptx

# These four mirror machine/program.h.
SPECIALS = [f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"] + ["%laneid"]
PARAMETER, SHARED, DYNAMIC_SHARED, LOCAL, CONSTANT = range(5)
WINDOW_BITS = 20
NARROW_BYTES = 4 * 32


@dataclass(eq=False)
class Register:
    is_wide: bool
    #: Its place in the frame, which it gets when it is first used.
    place: int | None = None


@dataclass(eq=False)
class Target:
    """A label, and the number of the instruction after it."""

    number: int = 0


def assemble(text):
    """The listing of all kernels in a module."""
    variables, functions = ptx.parse(text)
    kernels = [_Kernel(each, variables, functions) for each in functions.values() if each.is_kernel]
    return "".join(f"{line}\n" for kernel in kernels for line in kernel.listing())


def _number(text):
    if text[:2].lower() in ("0f", "0d"):  # The bits of a float.
        return int(text[2:], 16)
    return int(text.removesuffix("U"), 0)


class _Kernel:
    def __init__(self, function, variables, functions):
        self.function = function
        self.functions = functions
        self.frame_size = 0
        self.variables = []
        self.dynamic_shared = None
        self.constants = {}
        self.code = []
        #: A name stands for a register, a target, a list of targets, a number, or an unplaced variable.
        self.module_names = ChainMap({variable.name: variable for variable in variables}, {"WARP_SZ": 32})
        for name in SPECIALS:
            self.module_names[name] = Register(False, self.reserve(NARROW_BYTES))
        names = self.module_names.new_child()
        for parameter in function.parameters:
            names[parameter.name] = self.address(parameter, PARAMETER)
        self.add_function(function, names)
        self.emit("exit")

    def listing(self):
        code = [self.spell_instruction(*instruction) for instruction in self.code]
        yield f"kernel {self.function.name} {self.frame_size} {self.function.max_threads}"
        yield from self.variables
        yield from (f"constant {place} {value}" for value, place in self.constants.items())
        yield from code

    def reserve(self, size):
        self.frame_size += size
        return self.frame_size - size

    def address(self, variable, space=None):
        """Give a variable its window of addresses."""
        if variable.count is None:  # All such arrays are the same memory.
            self.dynamic_shared = self.dynamic_shared or self.address(
                variable._replace(count=0), DYNAMIC_SHARED
            )
            return self.dynamic_shared
        if space is None:  # The parameters of a call are each thread's own.
            space = {"shared": SHARED, "local": LOCAL, "param": LOCAL}.get(variable.space, CONSTANT)
        size = variable.item_size
        values = b"".join((_number(each) % 256**size).to_bytes(size, "little") for each in variable.values)
        self.variables.append(f"variable {space} {size * variable.count} {' '.join(map(str, values))}")
        return len(self.variables) << WINDOW_BITS

    def add_function(self, function, names):
        names["return"] = Target()
        self.add_scope(function.body, names)
        names["return"].number = len(self.code)

    def add_scope(self, statements, outer):
        names = outer.new_child({each.name: Target() for each in statements if isinstance(each, ptx.Label)})
        for label, statement in pairwise(statements):
            if isinstance(statement, ptx.Targets):
                names[label.name] = [names[each] for each in statement.labels]
        for statement in statements:
            if isinstance(statement, ptx.Instruction):
                self.add_instruction(statement, names)
            elif isinstance(statement, ptx.Registers):
                names.maps[0].update((name, Register(statement.is_wide)) for name in statement.names)
            elif isinstance(statement, ptx.Variable):
                names[statement.name] = self.address(statement)
            elif isinstance(statement, ptx.Label) and isinstance(names[statement.name], Target):
                names[statement.name].number = len(self.code)
            elif isinstance(statement, list):
                self.add_scope(statement, names)

    def add_instruction(self, instruction, names):
        opcode, operands, guard = instruction
        name = opcode.partition(".")[0]
        if guard:
            guard = names[guard.removeprefix("!")], guard.startswith("!")
        if name == "call":
            return self.add_call(operands, guard, names)
        if name == "ret":
            return self.emit("bra", names["return"], guard=guard)
        if name in ("shfl", "match") and "|" not in operands[0]:
            operands = [f"{operands[0]}|_", *operands[1:]]
        if name == "mov" and "{" in "".join(operands):
            opcode = opcode.replace("mov", "unpack" if "{" in operands[0] else "pack")
        values = [value for operand in operands for value in self.resolve(operand, names)]
        if name == "red":
            return self.emit(opcode.replace("red", "atom", 1), Register(True), *values, guard=guard)
        if name == "cvt":
            return self.add_conversion(opcode, values, guard)
        if name == "set" or (name == "setp" and len(values) > 3):
            return self.add_comparison(opcode, values, "|" in operands[0], guard)
        return self.emit(opcode, *values, guard=guard)

    def add_call(self, operands, guard, names):
        (callee,) = [operand for operand in operands if not operand.startswith("(")]
        if callee not in self.functions:  # Only a failed assertion calls out of the module.
            return self.emit("trap", guard=guard)
        given = [names[item] for operand in operands if operand != callee for item in ptx.items(operand)]
        function = self.functions[callee]
        inner = self.module_names.new_child()
        inner.update(zip((each.name for each in function.parameters), given, strict=True))
        after = Target()
        if guard:
            self.emit("bra", after, guard=(guard[0], not guard[1]))
        self.add_function(function, inner)
        after.number = len(self.code)
        return None

    def add_conversion(self, opcode, values, guard):
        """`cvt` may keep a short type in a register of 64 bits, and the machine may not."""
        result, *sources = values
        to_type, from_type = opcode.split(".")[-2:]
        if getattr(sources[0], "is_wide", False) and not from_type.endswith("64"):
            narrow = Register(False)
            self.emit("cvt.u32.u64", narrow, sources[0])
            sources = [narrow]
        if result.is_wide and not to_type.endswith("64"):
            narrow = Register(False)
            self.emit(opcode, narrow, *sources)
            opcode = "cvt.s64.s32" if to_type.startswith("s") else "cvt.u64.u32"
            sources = [narrow]
        self.emit(opcode, result, *sources, guard=guard)

    def add_comparison(self, opcode, values, has_opposite, guard):
        """A comparison that is joined with a predicate, also gives its opposite, or gives a number."""
        name, test, *modifiers = opcode.split(".")
        results, (left, right, *joined) = values[: 1 + has_opposite], values[1 + has_opposite :]
        outcomes = [Register(False) for _ in results]
        self.emit(f"setp.{test}{'.ftz' * ('ftz' in modifiers)}.{modifiers[-1]}", outcomes[0], left, right)
        if has_opposite:
            self.emit("not.pred", outcomes[1], outcomes[0])
        for outcome in outcomes * len(joined):
            self.emit(f"{modifiers[0]}.pred", outcome, outcome, *joined)
        true = 1 if name == "setp" else _number("0f3F800000") if modifiers[-2] == "f32" else -1
        for result, outcome in zip(results, outcomes, strict=True):
            self.emit("selp.b32", result, true, 0, outcome, guard=guard)

    def resolve(self, operand, names):
        """The values in an operand. An address is a pair: a register or a number, and an offset."""
        if operand[0] == "{" or "|" in operand:
            return [value for item in re.findall("[^{},|]+", operand) for value in self.resolve(item, names)]
        if operand[0] == "[" or "+" in operand:
            base, _, offset = operand.strip("[]").partition("+")
            (base,) = self.resolve(base, names)
            offset = _number(offset or "0")
            return [(base, offset) if operand[0] == "[" else base + offset]
        if operand[0] == "!":
            opposite = Register(False)
            self.emit("not.pred", opposite, *self.resolve(operand[1:], names))
            return [opposite]
        if operand == "_":
            return [Register(True)]
        if operand[0] in "-0123456789":
            return [_number(operand)]
        if operand.startswith("%lanemask_"):
            return [self.lane_mask(operand[-2:])]
        value = names[operand]
        if isinstance(value, ptx.Variable):
            value = self.module_names[operand] = self.address(value)
        return value if isinstance(value, list) else [value]

    def lane_mask(self, relation):
        """The lanes whose numbers stand in a relation to this lane's."""
        mask = Register(False)
        start = {"eq": 1, "ge": -1, "lt": -1, "gt": -2, "le": -2}[relation]
        self.emit("shl.b32", mask, start, self.module_names["%laneid"])
        if relation in ("lt", "le"):
            self.emit("not.b32", mask, mask)
        return mask

    def emit(self, opcode, *values, guard=None):
        self.code.append((opcode, guard, values))

    def spell_instruction(self, opcode, guard, values):
        predicate, negated = guard or (Target(), False)
        operands = " ".join(map(self.spell, (predicate, *values)))
        return f"instruction {opcode} {int(bool(guard))} {int(negated)} {operands}"

    def spell(self, value):
        """The four fields of an `Operand`."""
        if isinstance(value, Target):
            return f"0 0 0 {value.number}"
        value, offset = value if isinstance(value, tuple) else (value, 0)
        if isinstance(value, Register):
            if value.place is None:
                value.place = self.reserve(NARROW_BYTES * (1 + value.is_wide))
            return f"{value.place} {value.place} {int(value.is_wide)} {offset}"
        value %= 2**64
        if value not in self.constants:
            self.constants[value] = f"{self.reserve(NARROW_BYTES)} {self.reserve(2 * NARROW_BYTES)} 1 0"
        return self.constants[value].removesuffix("0") + str(offset)
