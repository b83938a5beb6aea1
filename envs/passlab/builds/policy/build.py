"""Applies a policy to one compile command, for `passlab-cc --policy`.

The user's own command runs first, so the diagnostics, the dependency files and the exit status are the compiler's.
The policy's object then takes the place of its output, if it is smaller and passes the checks. A command that the
policy is not for runs as it is, and the user is told why. With `strict`, such a command fails instead.
"""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from passlab.builds import notices
from passlab.builds.choices import Choices, of_kind
from passlab.builds.clang import ClangCompile
from passlab.builds.commands import split_wrappers, with_options
from passlab.builds.compiles import Compile
from passlab.builds.elf import Image, read_image
from passlab.builds.plans import Plan, plan
from passlab.builds.policy.decisions import find_decisions
from passlab.builds.policy.network import Policy, read_policy
from passlab.builds.policy.starts import EAGER_INLINER, start_for
from passlab.builds.policy.survey import OLDEST, PolicyCompile, Survey, dump_flags
from passlab.builds.tools import CompileError
from passlab.files import write_whole

_KEPT = "your own command's object is kept"
_WRITES_NOTHING = ("-###", "-fdriver-only")
# With these the compiler shows or stores its own command line, which must then be the user's.
_SHOWS_COMMAND = re.compile(r"-MJ|-gen-cdb|-v$|--?save-temps|-dwarf-debug-flags|-record-command-line")
# With these the user asks for dumps of their own, which would go into the launcher's folder.
_DUMPS_IR = re.compile(r"--?(print-(before|after)|ir-dump-directory)")


def choose(policy: Policy, compile: PolicyCompile, survey: Survey) -> Choices:
    """The choices with which the policy would build the file."""
    start = start_for(compile.target)
    switched = [each.choice for each in find_decisions(survey, start) if policy.score(each.features) > 0]
    return compile.usable(start.after(switched))


def best_object(compile: PolicyCompile, survey: Survey, choices: Choices) -> tuple[Image, str]:
    """The object to use, which may be the plain one, and the fault that made it so, if any did.

    A fault nearly always comes either from inlining or from an option, so the choices are then tried without each.
    """
    without_inlining = tuple(each for each in choices if not each.startswith("inline:") and each != EAGER_INLINER)
    without_options = of_kind(choices, "inline", "frame")
    faults = []
    for attempt in filter(None, dict.fromkeys([choices, without_inlining, without_options])):
        image = read_image(compile.rebuild(survey, attempt))
        if not survey.is_larger_than(image):
            break
        fault = survey.fault(image)
        if not fault:
            return image, ""
        faults.append(fault)
    return survey.image, faults[0] if faults else ""


def _obstacle(asked: Plan, own: Compile) -> str:
    """Why the policy is not for this compile, or an empty string."""
    if not isinstance(own, ClangCompile) or own.major_version < OLDEST:
        return f"it is for clang {OLDEST} or newer, and this is {own.FAMILY} {own.major_version}"
    if own.lto:
        return "with -flto the linker generates the code: use `passlab shrink --link`"
    if own.level != own.SIZE_LEVEL:
        return f"it is for {own.SIZE_LEVEL}, and the command has {own.level or '-O0'}"
    if asked.linker:
        return "the command also links: compile with -c first"
    if not own.in_stages:
        return "the command has a sanitiser, profiling, coverage, -gsplit-dwarf or -fstack-usage"
    return ""


def _say_once(subject: str, reason: str) -> None:
    if notices.is_news(f"{Path.cwd()} {reason}"):
        notices.say(subject, reason)


def _refuse(subject: str, reason: str) -> int:
    notices.say(subject, f"the policy cannot be applied: {reason}")
    return 1


def _run(words: Sequence[str]) -> int:
    status = subprocess.call(words)
    return status if status >= 0 else 128 - status


def _run_without_policy(words: Sequence[str], subject: str, reason: str, strict: bool) -> int:
    """The notice comes only if the command succeeds, since the compiler's own error says more."""
    if strict:
        return _refuse(subject, reason)
    status = _run(words)
    if not status:
        _say_once(subject, f"the policy is not applied: {reason}")
    return status


def _survey_again(compile: PolicyCompile, own: Image) -> Survey:
    """Compiles the file once more, for a command that could not write out its IR."""
    survey = compile.survey()
    if survey.image.size != own.size or survey.image.functions != own.functions:
        raise CompileError("it gives other code when it is compiled again, as a source that comes from a pipe does")
    return survey


def _replace_object(policy: Policy, compile: PolicyCompile, dumps: str | None) -> None:
    """Raises CompileError if the policy's object cannot be built. One that is built may still fail a check."""
    output = Path(compile.output)
    if compile.output == "-" or not output.is_file():
        return
    own = read_image(output.read_bytes())
    if not own.code_size:
        return
    survey = Survey.read(dumps, own.data) if dumps else _survey_again(compile, own)
    image, fault = best_object(compile, survey, choose(policy, compile, survey))
    if fault:
        _say_once(compile.source, f"{_KEPT}: {fault}")
    if image is not survey.image:
        write_whole(output.resolve(), image.data)


def apply_policy(path: str, words: Sequence[str], strict: bool) -> int:
    """Returns the launcher's exit status. With an empty path, the policy is the shipped one."""
    policy = read_policy(path)
    wrappers, command = split_wrappers(words)
    try:
        asked = plan(words)
    except CompileError as error:
        return _run_without_policy(words, command[0], error.summary, strict)
    compiles = [each for each in asked.compiles if not each.makes_no_object]
    if not compiles or any(word in asked.command for word in _WRITES_NOTHING):
        return _run(words)
    for own in compiles:
        if obstacle := _obstacle(asked, own):
            return _run_without_policy(words, own.source, obstacle, strict)

    # Where the user's command cannot write out its IR, the file is compiled once more for that.
    options = (*asked.command, *compiles[0].job)
    must_stay = any(_SHOWS_COMMAND.match(word) or _DUMPS_IR.match(word) for word in options)
    can_dump = len(asked.compiles) == 1 and not wrappers and not must_stay
    with tempfile.TemporaryDirectory(prefix="passlab-") as dumps:
        if status := _run(with_options(words, *dump_flags(dumps)) if can_dump else words):
            return status
        for own in compiles:
            try:
                _replace_object(policy, PolicyCompile.of(own), dumps if can_dump else None)
            except CompileError as error:
                if strict:
                    # The next build must not take the object of a failed command for up to date.
                    Path(own.output).unlink()
                    return _refuse(own.source, error.summary)
                _say_once(own.source, f"{_KEPT}: {error.summary}")
    return 0
