"""Writes one plain set of flags for the whole build, for those who want no launcher."""

import shlex
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from passlab.apps.shrink.files import File
from passlab.apps.shrink.image import LinkedImage
from passlab.builds.choices import LTO, Choices, combined, of_kind
from passlab.builds.elf import read_image
from passlab.builds.plans import link_options
from passlab.builds.promises import Promises
from passlab.builds.tools import CompileError
from passlab.files import write_whole
from passlab.system.cores import core_count


def _common_choices(files: Sequence[File]) -> Choices:
    """The choices that most of the bytes were built with."""
    weights = Counter[str]()
    searched = [file for file in files if not file.chosen.is_own]
    for file in searched:
        weights.update(dict.fromkeys(file.chosen.choices, file.result.bytes or 1))
    total = sum(file.result.bytes or 1 for file in searched)
    choices = combined(choice for choice, weight in weights.items() if 2 * weight > total)
    for file in files:
        choices = file.compile.usable(of_kind(choices, *file.compile.PLAIN_KINDS))
    return choices


def _build(file: File, flags: Sequence[str]) -> bytes:
    built = file.inspected.sized(*flags).build(()).object
    if not file.compile.lto and (fault := Promises(read_image(file.own.built.object)).broken_by(read_image(built))):
        raise CompileError(f"in {file.unit.source}, {fault}")
    return built


def _text(path: Path, compiling: Sequence[str], linking: Sequence[str], comment: str) -> str:
    if path.suffix == ".cmake":
        # Without SHELL:, CMake would merge the repeats of -mllvm.
        options = f'"$<$<COMPILE_LANGUAGE:C,CXX>:SHELL:{" ".join(compiling)}>"'
        lines = [f"add_compile_options({options})", *([f"add_link_options({' '.join(linking)})"] if linking else [])]
    else:
        lines = [f"{name} += {shlex.join(compiling)}" for name in ("CFLAGS", "CXXFLAGS")]
        lines += [f"LDFLAGS += {shlex.join(linking)}"] if linking else []
    return "\n".join([f"# {comment}", "# They must come after any -O option of your own.", *lines, ""])


def export(path: Path, files: Sequence[File], image: LinkedImage | None) -> str:
    """Builds everything with the flags alone, writes them, and says what they save or why there are none."""
    files = [file for file in files if not file.left_alone]
    families = {file.compile.FAMILY for file in files}
    if len(families) != 1:
        return f"{path} was not written, since --export needs files to shrink, and all of one compiler."
    own = files[0].compile
    flags = own.flags(_common_choices(files))
    image_choices = of_kind(image.choices, LTO, "link", *own.PLAIN_KINDS) if image else ()
    linking = link_options(own.FAMILY, image_choices)
    try:
        with ThreadPoolExecutor(core_count()) as threads:
            objects = dict(zip(files, threads.map(lambda file: _build(file, flags), files), strict=True))
        if image:
            before = image.own.size
            after = image.link_with(objects, linking).size
        else:
            before = sum(file.own.size for file in files)
            after = sum(read_image(built).size for built in objects.values())
    except CompileError as error:
        return f"{path} was not written, since one set of flags is not safe: {error.summary}"
    subject = "the image" if image else "the objects"
    saving = f"These flags alone take {subject} from {before} to {after} bytes ({after / max(before, 1) - 1:+.1%})."
    if after >= before:
        return f"{path} was not written, since no single set of flags beats your own."
    write_whole(path, _text(path, [own.SIZE_LEVEL, *flags], linking, saving).encode())
    return saving
