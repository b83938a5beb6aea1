"""Reads a function's C types and source lines from the debug information in its IR."""

import re
from typing import NamedTuple

from passlab.synthesis.definitions.listings import UnsupportedError

MOST_PARAMETERS = 4
_INTEGER_ENCODINGS = ("DW_ATE_signed", "DW_ATE_unsigned", "DW_ATE_signed_char", "DW_ATE_unsigned_char")
_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_enumeration_type")


class CType(NamedTuple):
    name: str
    width: int
    signed: bool


class Signature(NamedTuple):
    name: str
    result: CType
    parameters: tuple[CType, ...]
    parameter_names: tuple[str, ...]


class DebugInfo:
    def __init__(self, module: str) -> None:
        self._nodes = dict(re.findall(r"^!(\d+) = (.*)$", module, re.MULTILINE))

    def field(self, node: str, name: str) -> str:
        """A field of a metadata node, without its quotes or its `!`. It is "" if the node lacks it."""
        found = re.search(rf'\b{name}: (?:"([^"]*)"|!?(\w+))', self._nodes.get(node, ""))
        return (found[1] or found[2] or "") if found else ""

    def file_of(self, node: str) -> str:
        """The source file of a location or a function."""
        file = self.field(node, "file") or self.field(self.field(node, "scope"), "file")
        escaped = self.field(file, "filename").encode()
        return re.sub(rb"\\([0-9A-F]{2})", lambda byte: bytes([int(byte[1], 16)]), escaped).decode(errors="replace")

    def _type(self, node: str, role: str) -> CType:
        standard_name = ""
        while self.field(node, "tag") in _ALIASES:
            if not standard_name and re.fullmatch(r"u?int\d+_t", self.field(node, "name")):
                standard_name = self.field(node, "name")
            node = self.field(node, "baseType")
        encoding = self.field(node, "encoding")
        name = self.field(node, "name")
        if encoding == "DW_ATE_boolean":
            return CType("bool", 1, signed=False)
        if encoding in _INTEGER_ENCODINGS and int(self.field(node, "size")) <= 64 and "_BitInt" not in name:
            return CType(standard_name or name, int(self.field(node, "size")), "_signed" in encoding)
        if "float" in encoding:
            raise UnsupportedError(f"{role} is floating point")
        if self.field(node, "tag") == "DW_TAG_pointer_type":
            raise UnsupportedError(f"{role} is a pointer to memory")
        raise UnsupportedError(f"{role} is not an integer of 8 to 64 bits")

    def signature(self, function: str) -> Signature:
        """The signature of the function that a metadata node describes. Raises UnsupportedError for other types."""
        types = self._nodes[self.field(self.field(function, "type"), "types")]
        result, *parameters = (item.strip(" !") for item in types[2:-1].split(","))
        if not 1 <= len(parameters) <= MOST_PARAMETERS:
            raise UnsupportedError(f"it has {len(parameters)} parameters, and must have 1 to {MOST_PARAMETERS}")
        variables = [node for node in self._nodes if self.field(node, "scope") == function]
        names = {self.field(node, "arg"): self.field(node, "name") for node in variables}
        spelled = [names.get(str(index + 1), "") for index in range(len(parameters))]
        return Signature(
            self.field(function, "name"),
            self._type(result, "its result"),
            tuple(self._type(node, f"its parameter {index + 1}") for index, node in enumerate(parameters)),
            tuple(name if name and name.isascii() else f"argument{index + 1}" for index, name in enumerate(spelled)),
        )
