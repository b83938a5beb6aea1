"""Applies a recipe from `passlab shrink` to one compile or link command, for the launcher `passlab-cc`.

The user's own command always runs first, so the diagnostics, the dependency files and the exit status are the
compiler's. What the recipe builds then takes the place of its output, unless it is larger or fails the checks in
`acceptance`. LTO objects hold no code yet, so they are replaced unchecked. If the recipe cannot be applied, the user
keeps their own result and is told why. With `strict`, the outputs are then removed and the command fails.
"""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from passlab.builds import notices
from passlab.builds.acceptance import build_checked, relink_fault
from passlab.builds.choices import RETIRED, Choices
from passlab.builds.commands import with_options
from passlab.builds.compiles import Compile
from passlab.builds.elf import read_image
from passlab.builds.plans import Plan, link_options, plan
from passlab.builds.recipes import OWN, Entry, Recipe
from passlab.builds.tools import CompileError
from passlab.files import write_whole

_FIX = "Run `passlab shrink` again to renew the recipe."


class _RecipeBuild:
    def __init__(self, recipe: Recipe, path: str, words: Sequence[str], asked: Plan, strict: bool) -> None:
        self._recipe = recipe
        self._path = path
        self._words = words
        self._plan = asked
        self._strict = strict
        self.has_lapsed = False
        """Whether anything in the recipe was not applied."""

    def _say(self, subject: str, reason: str) -> None:
        self.has_lapsed = True
        notices.say(subject, reason)

    def _say_once(self, subject: str, reason: str) -> None:
        facts = f"{Path(self._path).resolve()} {Path(self._path).stat().st_mtime_ns} {reason}"
        if notices.is_news(facts) or self._strict:
            self._say(subject, reason)

    def _for_this_compiler(self, entries: list[Entry], subject: str) -> list[Entry]:
        """A recipe serves every release of one major version, since the result is checked anyway."""
        family = self._plan.family
        major = self._plan.version.partition(".")[0]
        fitting = [entry for entry in entries if entry.get(family, "").partition(".")[0] == major]
        if not fitting and any(entry["choices"] != OWN for entry in entries):
            wanted = next(f"{name} {entries[0][name]}" for name in ("clang", "gcc") if name in entries[0])
            self._say_once(subject, f"the recipe is for {wanted}, so it is not applied to {family} {major}")
        return fitting

    def _entries_for(self, own: Compile) -> list[Entry]:
        """The entries to try. There are several only if the file was built in several ways and none is this one."""
        entries = self._for_this_compiler(self._recipe.for_file(own.source), own.source)
        # Entries of recipe format 1 record no -O level. They apply to any build without -O0, -Og or LTO.
        assumed = "an optimised build without LTO" if own.level in ("-O0", "-Og") or own.lto else own.mode
        in_mode = [entry for entry in entries if entry.get("level", assumed) == own.mode]
        # Format 1 has the driver's name for the target, which differs from the compiler's on Arm.
        fitting = [entry for entry in in_mode if entry.get("target") in (own.target, self._plan.driver_target)]
        if not fitting and any(entry["choices"] != OWN for entry in entries):
            if in_mode:
                wanted = in_mode[0].get("target")
                found = own.target
            else:
                wanted = entries[0].get("level", assumed)
                found = own.mode
            self._say_once(own.source, f"the recipe is for {wanted}, so it is not applied to {found}")
        exact = [entry for entry in fitting if entry.get("flags") == own.signature]
        return [entry for entry in exact or fitting if entry["choices"] != OWN]

    def _usable(self, sized: Compile, entry: Entry) -> Choices:
        listed = self._recipe.choices_of(entry)
        if retired := [choice for choice in listed if choice in RETIRED]:
            reason = "choices that are no longer held to be safe are left out: run `passlab shrink` again"
            self._say_once(f"{sized.source} has {retired[0]}", reason)
        choices = sized.usable(listed)
        if barred := [choice for choice in listed if choice not in choices and choice not in RETIRED]:
            self._say(sized.source, f"{barred[0]} is left out, since it does not suit this command")
        impossible, reason = sized.missing_tool(choices)
        if impossible:
            self._say_once(sized.source, reason)
        return tuple(choice for choice in choices if choice not in impossible)

    def _smaller(self, sized: Compile, entries: list[Entry], own: bytes) -> tuple[bytes, Choices] | None:
        """The best object that the entries give, and its choices, unless the user's own is as good."""
        candidates = dict.fromkeys(self._usable(sized, entry) for entry in entries)
        if sized.lto:
            # There is no code to check or to measure until the link.
            choices = next(iter(candidates))
            return sized.build(choices).object, choices
        reference = read_image(own)
        objects = {choices: build_checked(sized, choices, reference).object for choices in candidates}
        best = min(objects, key=lambda choices: read_image(objects[choices]).size)
        growth = read_image(objects[best]).size - reference.size
        if growth > 0:
            raise CompileError(f"the recipe now gives {growth} bytes more")
        return (objects[best], best) if growth else None

    def _replace_objects(self, scratch: Path) -> dict[str, str]:
        """For a command that also links, the objects go into `scratch`, and are returned by source."""
        replacements = {}
        sized_plan = None
        for number, own in enumerate(self._plan.compiles):
            is_elsewhere = not self._plan.linker and (own.output == "-" or not Path(own.output).is_file())
            if own.makes_no_object or is_elsewhere or not (entries := self._entries_for(own)):
                continue
            try:
                if own.obstacle:
                    raise CompileError(own.obstacle)
                sized_plan = sized_plan or self._plan.for_size()
                sized = sized_plan.compiles[number]
                own_object = own.build(()).object if self._plan.linker else Path(own.output).read_bytes()
                smaller = self._smaller(sized, entries, own_object)
                if not smaller:
                    continue
                content, choices = smaller
                if self._plan.linker:
                    replacements[own.source] = str(scratch / f"{number}-{Path(own.source).stem}.o")
                    Path(replacements[own.source]).write_bytes(content)
                elif own.describes_object:
                    self._compile_in_place(sized, choices)
                else:
                    write_whole(Path(own.output).resolve(), content)
            except CompileError as error:
                self._say(own.source, f"your own command's object is kept: {error.summary}. {_FIX}")
        return replacements

    def _compile_in_place(self, sized: Compile, choices: Choices) -> None:
        """Runs the driver with the choices, so that the files that it writes beside the object describe that object."""
        others = {each.source for each in self._plan.compiles} - {sized.source}
        command = [word for word in self._plan.command if word not in others]
        self._run_or_restore(with_options(command, sized.SIZE_LEVEL, *sized.flags(choices), *sized.QUIET))

    def _run_or_restore(self, command: Sequence[str]) -> None:
        try:
            self._plan.runner.run(command)
        except CompileError:
            self._restore()
            raise

    def _restore(self) -> None:
        subprocess.run(self._words, capture_output=True, check=True)

    def _link_again(self, replacements: dict[str, str]) -> None:
        output = Path(self._plan.image)
        entries = self._for_this_compiler(self._recipe.for_image(str(output)), str(output))
        options = link_options(self._plan.family, self._recipe.choices_of(entries[0])) if entries else []
        if not (replacements or options) or not output.is_file():
            return
        # Unlike a plain input, an argument for the linker is not subject to an earlier -x.
        parts = (["-Xlinker", replacements[word]] if word in replacements else [word] for word in self._plan.command)
        command = with_options([word for part in parts for word in part], *options, *self._plan.quiet)
        try:
            own = read_image(output.read_bytes())
            self._run_or_restore(command)
            image = read_image(output.read_bytes())
            fault = relink_fault(own, image) if options else ""
            if fault or image.size > own.size:
                self._restore()
                raise CompileError(fault or f"the recipe now gives {image.size - own.size} bytes more")
        except CompileError as error:
            self._say(str(output), f"your own command's image is kept: {error.summary}. {_FIX}")

    def run(self) -> None:
        with tempfile.TemporaryDirectory(prefix="passlab-") as scratch:
            replacements = self._replace_objects(Path(scratch))
            if self._plan.linker:
                self._link_again(replacements)

    def remove_outputs(self) -> None:
        """So that the next build does not take the outputs of a failed command for up to date."""
        linked = [self._plan.image] if self._plan.linker else []
        for output in map(Path, linked or [each.output for each in self._plan.compiles]):
            if output.is_file():
                output.unlink()


def apply_recipe(recipe: Recipe, path: str, words: Sequence[str], strict: bool) -> int:
    """Returns the launcher's exit status."""
    if status := subprocess.call(words):
        return status if status > 0 else 128 - status
    try:
        build = _RecipeBuild(recipe, path, words, plan(words), strict)
    except CompileError as error:
        if not any(recipe.for_file(word) for word in words if not word.startswith("-")):
            return 0
        print(f"passlab-cc: the recipe is not applied: {error.summary}", file=sys.stderr)
        return int(strict)
    build.run()
    if strict and build.has_lapsed:
        build.remove_outputs()
        return 1
    return 0
