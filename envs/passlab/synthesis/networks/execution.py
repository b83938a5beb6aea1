"""The job that compiles a network with LLVM 10, runs it on arrays, and times it."""

import ctypes
import time

import numpy as np

from passlab.measure.run_time import RUNS, WARM_UPS, Measurement
from passlab.synthesis.networks.networks import Arrays, Network

_SORT_ALL = """
define void @sort_all(i32* %first, i64 %width, i64 %count) {
entry:
  br label %loop
loop:
  %row = phi i64 [ 0, %entry ], [ %next, %loop ]
  %offset = mul i64 %row, %width
  %values = getelementptr inbounds i32, i32* %first, i64 %offset
  CALL
  %next = add i64 %row, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret void
}
"""
_SORT = "call void @sort(i32* %values)"
_PLACE_MEDIAN = """%median = call i32 @median(i32* %values)
  %middle = getelementptr inbounds i32, i32* %values, i64 {place}
  store i32 %median, i32* %middle"""


def runnable(network: Network) -> bytes:
    """A module for `try_sort`. A median is stored at its sorted place in the array."""
    call = _PLACE_MEDIAN.format(place=network.places[0]) if network.median else _SORT
    return (network.to_ir() + _SORT_ALL.replace("CALL", call)).encode()


def try_sort(module_data: bytes, cases: Arrays, places: range, timed_rows: int = 0) -> tuple[int, Measurement | None]:
    """On how many cases a module's `@sort_all` gets the `places` right, and its picoseconds for one random array."""
    from passlab.compilers.llvm10.jit import RunnableModule

    module = RunnableModule(module_data)
    module.verify()
    with module.compiled("sort_all", level=3 if timed_rows else 0) as address:
        sort_all = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)(address)

        def run(rows: Arrays) -> tuple[Arrays, int]:
            rows = np.array(rows, np.int32, order="C")
            arguments = rows.ctypes.data, rows.shape[1], len(rows)
            began = time.thread_time_ns()
            sort_all(*arguments)
            return rows, time.thread_time_ns() - began

        correct = int((run(cases)[0] == np.sort(cases))[:, places].all(axis=1).sum())
        if not timed_rows:
            return correct, None
        rows = np.random.default_rng(0).integers(-(2**31), 2**31, (timed_rows, cases.shape[1]), np.int32)
        samples = [1000 * run(rows)[1] / timed_rows for _ in range(WARM_UPS + RUNS)]
    return correct, Measurement.of(samples[WARM_UPS:])
