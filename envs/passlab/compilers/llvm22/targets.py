"""The target machines that passes consult and that generate code."""

import ctypes
import functools
import re
from typing import NamedTuple

from passlab.compilers.llvm22 import library as llvm
from passlab.errors import InputError

HOST = "x86_64-unknown-linux-gnu"
"""Code for a module that names no target is generated for this one."""

_SUPPORTED = re.compile(r"x86_64|i[3-6]86|aarch64|arm|thumb|riscv")
_BARE_METAL = re.compile(r"-none|-unknown-unknown|-unknown-elf")
_RELOCATION_MODELS = {"default": 0, "static": 1, "pic": 2}  # LLVMRelocMode


class Target(NamedTuple):
    """The options of a target machine. The defaults are those of stock `opt`."""

    triple: str
    cpu: str = ""
    features: str = ""
    abi: str = ""
    level: int = 0
    relocation: str = "default"

    def llc_options(self) -> list[str]:
        return [
            f"-mtriple={self.triple}",
            f"-mcpu={self.cpu}",
            *([f"-mattr={self.features}"] if self.features else []),
            f"-target-abi={self.abi}",
            f"-O{self.level}",
            f"-relocation-model={self.relocation}",
        ]


def as_clang_would(declared: Target, asks_for_pic: bool) -> Target:
    """The target that clang generates code for, given what a module and its first function declare."""
    triple = declared.triple or HOST
    relocation = "static" if _BARE_METAL.search(triple) and not asks_for_pic else "pic"
    target = declared._replace(triple=triple, relocation=relocation)
    if not triple.startswith("x86_64"):
        return target  # Arm and RISC-V objects record the machine's CPU and features for the linker.
    # One function may be built for a newer CPU than the rest, and each function's own attributes override these.
    cpu = "penryn" if "macos" in triple else "core2" if "apple" in triple else "x86-64"
    return target._replace(cpu=cpu, features="")


def unsupported(triple: str) -> InputError:
    return InputError(f"its target, {triple}, is not supported: compile it for x86-64, AArch64, Thumb or RISC-V")


@functools.cache
def machine(target: Target) -> int:
    """An `LLVMTargetMachineRef`. Raises InputError for a target that is not supported."""
    back_end = ctypes.c_void_p()
    message = ctypes.c_void_p()
    triple = llvm.take_message(llvm.normalise_triple(target.triple.encode())).encode()
    if not _SUPPORTED.match(target.triple) or llvm.target_from_triple(triple, back_end, message):
        raise unsupported(target.triple)
    options = llvm.machine_options_create()
    llvm.set_machine_cpu(options, target.cpu.encode())
    llvm.set_machine_features(options, target.features.encode())
    llvm.set_machine_abi(options, target.abi.encode())
    llvm.set_machine_level(options, target.level)
    llvm.set_machine_relocation(options, _RELOCATION_MODELS[target.relocation])
    created: int = llvm.machine_create(back_end, triple, options)
    llvm.machine_options_dispose(options)
    return created


def data_layout(triple: str) -> str:
    return llvm.take_message(llvm.layout_text(llvm.machine_layout(machine(Target(triple)))))
