"""LLVM 22's actions, and the text for `opt -passes=` that a sequence of them amounts to."""

import functools
import os
import re
import subprocess
from collections.abc import Iterator, Sequence

from passlab.compilers.actions import ActionTable
from passlab.compilers.llvm22 import installation
from passlab.compilers.llvm22.passes import CLEAN_UP, DROPS_EXCEPTIONS, PIPELINES, REFUSED, RISKY, SLOW, USEFUL
from passlab.errors import InputError, unknown

_FORGET_ANALYSES = "invalidate<all>"
"""An action starts with no analysis cached. In `opt` a cached one could steer a later pass, or have it skipped."""
_FORGET_GLOBALS = "invalidate<globals-aa>"
"""`invalidate<all>` spares this analysis, which the standard pipelines compute."""
_COMPUTES_GLOBALS = re.compile(r"default<|lto|inliner|globals-aa")
_NOTHING = "no-op-module"
_NAMES = {pipeline: name for name, pipeline in PIPELINES.items()}
_PASS_NAME = re.compile(r"(?:^|[,(])([\w-]+)")
_LICM_WITHOUT_MEMORY_SSA = re.compile(r"\bloop\((?:[^()]*,)?(licm|lnicm)\b")
_INSTCOMBINE = re.compile(r"(?<![\w-])instcombine(?:<([^>]*)>)?")


def _elements(pipeline: str) -> Iterator[str]:
    """Splits a pipeline at the commas that lie outside all brackets."""
    depth = 0
    start = 0
    for place, character in enumerate(pipeline):
        if character == "(":
            depth += 1
        elif character == ")":
            depth -= 1
        elif character == "," and depth == 0:
            yield pipeline[start:place]
            start = place + 1
    yield pipeline[start:]


def _without_fixpoint_check(instcombine: re.Match[str]) -> str:
    """Outside the standard pipelines, instcombine aborts unless a second round would change nothing."""
    options = [option for option in (instcombine[1] or "").split(";") if option and "verify-fixpoint" not in option]
    return f"instcombine<{';'.join([*options, 'no-verify-fixpoint'])}>"


def _nested(element: str) -> str:
    """Adds the nesting that LLVM does not infer inside a module's pipeline."""
    if element.startswith(("loop(", "loop-mssa(")):
        return f"function({element})"
    if element.startswith(("licm", "lnicm")):
        return f"function(loop-mssa({element}))"
    return element


@functools.cache
def pipeline_of(action: str) -> str:
    """An action as one element of a module's pipeline."""
    if action in PIPELINES:
        return PIPELINES[action]
    text = _INSTCOMBINE.sub(_without_fixpoint_check, "".join(action.split()))
    elements = [_nested(element) for element in _elements(text)]
    return text if len(elements) == 1 and text.startswith("module(") else f"module({','.join(elements)})"


def join(actions: Sequence[str]) -> str:
    """The pipeline with which stock `opt` makes the module that these actions make, one after another."""
    elements = []
    for action in actions:
        elements += [pipeline_of(action), _FORGET_ANALYSES]
        if _COMPUTES_GLOBALS.search(action):
            elements.append(_FORGET_GLOBALS)
    while elements and elements[-1] in (_FORGET_ANALYSES, _FORGET_GLOBALS):
        elements.pop()
    return ",".join(elements) or _NOTHING


def split(pipeline: str) -> list[str]:
    """The inverse of `join`. Passes with nothing forgotten between them make one action."""
    actions: list[list[str]] = [[]]
    for element in _elements(pipeline):
        if element == _FORGET_ANALYSES:
            actions.append([])
        elif element not in (_FORGET_GLOBALS, _NOTHING):
            actions[-1].append(element)
    texts = [",".join(elements) for elements in actions if elements]
    return [_NAMES.get(text, text) for text in texts]


@functools.cache
def _check_pipeline(action: str) -> bool:
    """Raises InputError unless the text is a pipeline that may be an action."""
    text = "".join(action.split())
    for name in _PASS_NAME.findall(text):
        for reason, pattern in REFUSED.items():
            if re.fullmatch(pattern, name):
                raise InputError(f"the pass '{name}' cannot be an action, since it {reason}")
    malformed = f"the pipeline '{action}' is malformed"
    if text.count("(") != text.count(")") or text.count("<") != text.count(">"):
        raise InputError(f"{malformed}: its brackets do not match")
    if licm := _LICM_WITHOUT_MEMORY_SSA.search(text):  # LLVM would only find this out when it ran the pass.
        raise InputError(f"{malformed}: {licm[1]} needs another nesting, such as {PIPELINES[licm[1]]}")
    # With this option opt only parses the pipeline and prints it.
    command = [str(installation.tool("opt")), f"-passes={pipeline_of(action)}", "-print-pipeline-passes", os.devnull]
    done = subprocess.run([*command, "-disable-pipeline-verification"], capture_output=True, text=True, check=False)
    if not done.returncode:
        return True
    cause = done.stderr.strip().partition("\n")[0].partition(": ")[2]
    if found := re.match(r"unknown \w+ (?:pass|pipeline) '([^']+)'", cause):
        if found[1] in PIPELINES:
            raise InputError(f"{malformed}: {found[1]} needs another nesting, such as {PIPELINES[found[1]]}")
        raise unknown("pass", found[1], PIPELINES)
    raise InputError(f"{malformed}: {cause}")


ACTIONS = ActionTable(
    tuple(PIPELINES),
    useful=USEFUL,
    risky=RISKY,
    unsafe=(DROPS_EXCEPTIONS,),
    drops_exceptions=DROPS_EXCEPTIONS,
    accepts=_check_pipeline,
    slow=SLOW,
    clean_up=CLEAN_UP,
)
