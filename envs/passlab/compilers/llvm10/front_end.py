"""Clang's front end in this process. Starting clang takes ten times as long as compiling a small file does.

It may set LLVM's global options, so it is only for a fork. The offsets hold for the one pinned build.
"""

import ctypes
import os
from collections.abc import Sequence
from ctypes import c_bool, c_char_p, c_size_t, c_void_p

from passlab.compilers.bindings import binder
from passlab.compilers.llvm10 import installation
from passlab.compilers.llvm10.library import reset_options
from passlab.system.memory_files import memory_file

_function = binder(ctypes.CDLL(str(installation.library("clang-cpp"))))
_P = c_void_p

_containers = _function("_ZN5clang22PCHContainerOperationsC1Ev", None, _P)
_create = _function(
    "_ZN5clang16CompilerInstanceC1ESt10shared_ptrINS_22PCHContainerOperationsEEPNS_19InMemoryModuleCacheE",
    *(None, _P, _P, _P),
)
_dispose = _function("_ZN5clang16CompilerInstanceD1Ev", None, _P)
_new_diagnostics = _function(
    "_ZN5clang16CompilerInstance17createDiagnosticsEPNS_18DiagnosticConsumerEb", None, _P, _P, c_bool
)
_configure = _function(
    "_ZN5clang18CompilerInvocation14CreateFromArgsERS0_N4llvm8ArrayRefIPKcEERNS_17DiagnosticsEngineE",
    *(c_bool, _P, _P, c_size_t, _P),
)
_execute = _function("_ZN5clang25ExecuteCompilerInvocationEPNS_16CompilerInstanceE", c_bool, _P)

_OBJECT_WORDS = 256  # more than either C++ object that is constructed here
# words of a CompilerInstance
_INVOCATION = 2
_DIAGNOSTICS = 4


def compile_here(arguments: Sequence[str]) -> bytes | None:
    """What `clang -cc1` would write with these arguments, or None if it would fail."""
    reset_options()  # clang sets some each time, and LLVM takes each only once
    containers = (_P * _OBJECT_WORDS)()
    instance = (_P * _OBJECT_WORDS)()
    _containers(containers)
    _create(instance, (_P * 2)(ctypes.addressof(containers)), None)  # a shared_ptr that owns nothing
    with memory_file() as output:
        words = [*map(os.fsencode, arguments), b"-fno-temp-file", b"-o", b"/proc/self/fd/%d" % output.fileno()]
        _new_diagnostics(instance, None, True)
        understood = _configure(
            instance[_INVOCATION], (c_char_p * len(words))(*words), len(words), instance[_DIAGNOSTICS]
        )
        _new_diagnostics(instance, None, True)  # now as the arguments want them
        succeeded = understood and _execute(instance)
        _dispose(instance)
        return output.read() if succeeded else None
