"""The jobs that verify, compile and run the programs that agents write."""

import ctypes
import functools
import re
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.forks import call_apart
from passlab.compilers.modules import InvalidModuleError, PassError
from passlab.measure.run_time import RUNS, WARM_UPS, Measurement

Cases = NDArray[np.int32]
_FUNCTION_SECONDS = 0.02
_MAY_LOOP_OR_TRAP = re.compile(r"\b(br|[su]div|[su]rem)\b")
_PROBES = ((3, 5), (-7, 2), (12, -9), (1, 1), (1000, 17), (-123456, -4321), (77777, 30), (6, 987654))
SORT_ALL = """
define void @sort_all(i32* %first, i64 %width, i64 %count) {
entry:
  br label %loop
loop:
  %row = phi i64 [ 0, %entry ], [ %next, %loop ]
  %offset = mul i64 %row, %width
  %values = getelementptr inbounds i32, i32* %first, i64 %offset
  call void @sort(i32* %values)
  %next = add i64 %row, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret void
}
"""


class Tried(NamedTuple):
    valid: bool
    outputs: tuple[int, ...] = ()
    """What it returned for each of a few pairs of arguments, unless it crashed or looped."""
    error: str = ""

    @property
    def computes(self) -> bool:
        """Whether its result depends on its arguments, without just being one of them."""
        return len(set(self.outputs)) > 1 and self.outputs not in zip(*_PROBES, strict=True)


@functools.lru_cache(10_000)
def try_function(text: str) -> Tried:
    """`text` should define `i32 @f(i32, i32)`."""
    from passlab.compilers.llvm10.jit import RunnableModule

    try:
        module = RunnableModule(text.encode())
        module.verify()
    except InvalidModuleError as error:
        return Tried(False, error=str(error).splitlines()[0].lstrip(": "))
    with module.compiled("f", level=0) as address:
        function = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32, ctypes.c_int32)(address)

        def probe() -> tuple[int, ...]:
            return tuple(function(*arguments) for arguments in _PROBES)

        try:
            return Tried(True, call_apart(probe, _FUNCTION_SECONDS) if _MAY_LOOP_OR_TRAP.search(text) else probe())
        except PassError as error:
            return Tried(True, error=str(error))


def try_sort(module_data: bytes, cases: Cases, timed_rows: int = 0) -> tuple[int, Measurement | None]:
    """How many of the cases a module's `@sort_all` sorts, and its picoseconds for one random array."""
    from passlab.compilers.llvm10.jit import RunnableModule

    module = RunnableModule(module_data)
    module.verify()
    with module.compiled("sort_all", level=3 if timed_rows else 0) as address:
        sort_all = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)(address)

        def run(rows: Cases) -> tuple[Cases, int]:
            rows = np.array(rows, np.int32, order="C")
            arguments = rows.ctypes.data, rows.shape[1], len(rows)
            began = time.thread_time_ns()
            sort_all(*arguments)
            return rows, time.thread_time_ns() - began

        correct = int((run(cases)[0] == np.sort(cases)).all(axis=1).sum())
        if not timed_rows:
            return correct, None
        rows = np.random.default_rng(0).integers(-(2**31), 2**31, (timed_rows, cases.shape[1]), np.int32)
        samples = [1000 * run(rows)[1] / timed_rows for _ in range(WARM_UPS + RUNS)]
    return correct, Measurement.of(samples[WARM_UPS:])
