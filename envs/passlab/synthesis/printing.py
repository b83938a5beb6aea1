"""Writes a function as LLVM IR and as C."""

from passlab.synthesis.definitions.signatures import CType, Signature
from passlab.synthesis.functions import Function, Node
from passlab.synthesis.operations import CASTS, COMPARISONS, MIRRORED, SHIFTS, all_ones, as_signed, sign_bit

_REVERSED = {plain: mirrored for mirrored, plain in MIRRORED.items()}
_C_OPERATORS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "and": "&",
    "or": "|",
    "xor": "^",
    "eq": "==",
    "ne": "!=",
    "shl": "<<",
    "lshr": ">>",
    "udiv": "/",
    "urem": "%",
    "ult": "<",
    "ule": "<=",
    "ugt": ">",
    "uge": ">=",
}
_SIGNED_C_OPERATORS = {"ashr": ">>", "sdiv": "/", "srem": "%", "slt": "<", "sle": "<=", "sgt": ">", "sge": ">="}
_C_WIDTHS = (8, 16, 32, 64, 128)


def _names(function: Function, signature: Signature) -> list[str]:
    """Each node's name: a parameter's own, or t1, t2 and so on for the instructions. A constant has none."""
    prefix = "t"
    while any(name.removeprefix(prefix).isdigit() for name in signature.parameter_names):
        prefix += "t"
    names = []
    instructions = 0
    for node in function.nodes:
        if node.operands:
            instructions += 1
            names.append(f"{prefix}{instructions}")
        else:
            names.append(signature.parameter_names[node.value] if node.operation == "argument" else "")
    return names


def _readable(function: Function, node: Node) -> Node:
    """The same instruction, but with a comparison's constant on the right."""
    if node.operation in _REVERSED and function.nodes[node.operands[0]].operation == "constant":
        return node._replace(operation=_REVERSED[node.operation], operands=node.operands[::-1])
    return node


def _extension(type: CType) -> str:
    """The attribute by which C's calling convention widens a narrow value."""
    return "" if type.width >= 32 else "signext " if type.signed else "zeroext "


def to_ir(function: Function, signature: Signature) -> str:
    """A module with the one function, which LLVM 10 and every later version can read."""
    names = _names(function, signature)

    def value(index: int) -> str:
        node = function.nodes[index]
        if node.operation != "constant":
            return f"%{names[index]}"
        return ("false", "true")[node.value] if node.width == 1 else str(as_signed(node.value, node.width))

    def typed(index: int) -> str:
        return f"i{function.nodes[index].width} {value(index)}"

    parameters = zip(signature.parameters, signature.parameter_names, strict=True)
    listed = ", ".join(f"i{type.width} {_extension(type)}%{name}" for type, name in parameters)
    lines = [f"define {_extension(signature.result)}i{function.width} @{signature.name}({listed}) {{"]
    for index, node in enumerate(function.nodes):
        operation, width, operands, _ = _readable(function, node)
        if operation == "select":
            lines.append(f"  {value(index)} = select {', '.join(map(typed, operands))}")
        elif operation in CASTS:
            lines.append(f"  {value(index)} = {operation} {typed(operands[0])} to i{width}")
        elif operands:
            opcode = f"icmp {operation}" if node.operation in COMPARISONS else operation
            lines.append(f"  {value(index)} = {opcode} {typed(operands[0])}, {value(operands[1])}")
    return "\n".join([*lines, f"  ret {typed(len(function.nodes) - 1)}", "}\n"])


def _c_type(width: int, signed: bool = False) -> str:
    """The narrowest C type that holds `width` bits."""
    if width == 1 and not signed:
        return "bool"
    if width > 64:
        return "__int128" if signed else "unsigned __int128"
    return f"{'' if signed else 'u'}int{min(size for size in _C_WIDTHS if size >= width)}_t"


def _c_number(value: int, width: int) -> str:
    if width > 64:
        return f"((unsigned __int128){_c_number(value >> 64, 64)} << 64 | {_c_number(value & all_ones(64), 64)})"
    digits = str(value) if value < 128 else f"0x{value:X}"
    return digits + ("ull" if width > 32 else "u" if width > 16 else "")


class _CWriter:
    """Keeps each value in an unsigned variable, so that no arithmetic can overflow."""

    def __init__(self, function: Function, signature: Signature) -> None:
        self._function = function
        self._signature = signature
        self.names = _names(function, signature)

    def value(self, index: int, signed: bool = False) -> str:
        node = self._function.nodes[index]
        name = self.names[index]
        if node.operation == "constant":
            if signed and abs(as_signed(node.value, node.width)) < 1 << 31:
                return str(as_signed(node.value, node.width))
            name = _c_number(node.value, node.width)
        is_signed = node.operation == "argument" and self._signature.parameters[node.value].signed
        if signed == is_signed:
            return name
        if node.width in _C_WIDTHS:
            return f"({_c_type(node.width, signed)}){name}"
        sign = _c_number(sign_bit(node.width), node.width)
        return f"({_c_type(node.width, signed)})(({name} ^ {sign}) - {sign})"

    def _shift_amount(self, index: int) -> str:
        """LLVM allows too long a shift if its result is not used, but C does not. So the amount is reduced."""
        node = self._function.nodes[index]
        if node.operation == "constant":
            return str(node.value % node.width)
        reduction = f"& {node.width - 1}" if node.width in _C_WIDTHS else f"% {node.width}"
        return f"({self.value(index)} {reduction})"

    def expression(self, node: Node) -> str:
        operation, width, operands, _ = _readable(self._function, node)
        if operation == "select":
            return "{} ? {} : {}".format(*map(self.value, operands))
        left_node = self._function.nodes[operands[0]]
        right_node = self._function.nodes[operands[-1]]
        has_negative_constant = right_node.operation == "constant" and right_node.value > sign_bit(width)
        if operation == "sext" and left_node.width == 1:
            text = f"-({_c_type(width)}){self.value(operands[0])}"
        elif operation == "sub" and left_node == Node("constant", width):
            text = f"-{self.value(operands[1])}"
        elif operation == "xor" and right_node == Node("constant", width, (), all_ones(width)):
            return self._cut(f"{'!' if width == 1 else '~'}{self.value(operands[0])}", width, fits=width == 1)
        elif operation == "add" and has_negative_constant:
            text = f"{self.value(operands[0])} - {_c_number(-as_signed(right_node.value, width), width)}"
        elif operation in CASTS:
            text = f"({_c_type(max(8, width))}){self.value(operands[0], signed=operation == 'sext')}"
        else:
            signed = operation in _SIGNED_C_OPERATORS
            left = self.value(operands[0], signed)
            right = self._shift_amount(operands[1]) if operation in SHIFTS else self.value(operands[1], signed)
            if operation == "mul" and width == 16:  # C would multiply them as ints, which can overflow.
                left = f"(uint32_t){left}"
            if operation == "ashr" and left_node.operation == "constant":
                left = f"({_c_type(width, signed)}){left}"
            text = f"{left} {(_SIGNED_C_OPERATORS if signed else _C_OPERATORS)[operation]} {right}"
        return self._cut(text, width, fits=node.operation in (*COMPARISONS, "and", "or", "xor"))

    def _cut(self, text: str, width: int, fits: bool) -> str:
        """Masks a value that may not fit a width which no C type has."""
        return text if fits or width in _C_WIDTHS else f"({text}) & {_c_number(all_ones(width), width)}"


def to_c(function: Function, signature: Signature) -> str:
    """The function with a statement for each instruction. It has no undefined behaviour where the IR has none."""
    writer = _CWriter(function, signature)
    parameters = zip(signature.parameters, signature.parameter_names, strict=True)
    listed = ", ".join(f"{type.name} {name}" for type, name in parameters)
    lines = [f"{signature.result.name} {signature.name}({listed}) {{"]
    for name, node in zip(writer.names, function.nodes, strict=True):
        if node.operands:
            lines.append(f"    {_c_type(node.width)} {name} = {writer.expression(node)};")
    result = writer.value(len(function.nodes) - 1, signature.result.signed)
    return "\n".join([*lines, f"    return {result};", "}\n"])


def to_c_file(function: Function, signature: Signature) -> str:
    return f"#include <stdbool.h>\n#include <stdint.h>\n\n{to_c(function, signature)}"
