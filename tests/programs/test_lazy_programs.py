"""A large folder's files are compiled as they are drawn. Here a folder counts as large from six files."""

import pickle
import shutil

import gymnasium
import numpy as np
import pytest

from passlab.compilers import lazy_programs
from passlab.compilers.lazy_programs import LazyPrograms
from passlab.compilers.loading import load_programs
from passlab.errors import InputError
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.sweeps.corpora import load_corpus
from passlab.experiments.trials.corpus import programs_of
from passlab.experiments.trials.training import Training
from passlab.programs.contents import content_hash
from passlab.programs.sources import find_sources

ID = "passlab.envs:passlab/PhaseOrdering-v0"
FILES = 120
BAD = 3
"""The place of the file that does not compile."""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy_programs, "MOST_COMPILED_AT_ONCE", 5)
    folder = tmp_path / "many"
    folder.mkdir()
    for number in range(FILES):
        (folder / f"p{number:03}.c").write_text(f"int f(int x) {{ int y = x * {number + 2}; return y + x; }}\n")
    (folder / f"p{BAD:03}.c").write_text("int f( {\n")
    return folder


def lazily(folder, pool, toolchain="llvm-10"):
    return LazyPrograms(find_sources(folder, toolchain=toolchain), {}, pool)


@pytest.mark.parametrize("toolchain", ["llvm-10", "llvm-22"])
def test_only_a_file_that_is_drawn_is_compiled(folder, pool, toolchain):
    programs = lazily(folder, pool, toolchain)
    [expected] = load_programs([folder / "p007.c"], pool, toolchain=toolchain)
    assert (len(programs), programs[7], programs.loaded) == (FILES, expected, [expected])


def test_a_place_holds_the_same_program_whatever_was_loaded_before(folder, pool, caplog):
    drawn = lazily(folder, pool)
    one_by_one = {place: drawn[place] for place in [BAD, *range(0, FILES, 3), BAD]}
    assert caplog.text.count("skipped") == 1
    assert "p003.c:1:8: " in caplog.text
    assert len(drawn.loaded) > len(one_by_one)  # Neighbours came along.
    whole = lazily(folder, pool)
    in_order = list(whole)
    assert all(in_order[place] == program for place, program in one_by_one.items())
    assert whole.load_all() == load_programs([folder], pool)


def test_the_environment_draws_skips_and_pickles(folder, pool, caplog):
    env = gymnasium.make(ID, programs=folder, pool=pool)
    names = [env.reset(seed=seed)[1]["program"] for seed in (0, 1, 0)]
    assert names[0] == names[2] != names[1]
    assert len(env.unwrapped.programs.loaded) < 20
    with pytest.raises(InputError, match=r"p003\.c could not be loaded"):
        env.reset(options={"program": f"{folder}/p003.c"})
    assert f"skipped {folder}/p003.c" in caplog.text
    with pickle.loads(pickle.dumps(env.unwrapped)) as copy:
        assert copy.reset(options={"program": 119})[1]["program"] == f"{folder}/p119.c"
    envs = gymnasium.make_vec(ID, 2, programs=folder, pool=pool)
    assert envs.reset(seed=0)[1]["program"].tolist() == names[:2]


def test_a_bad_file_that_is_named_and_a_folder_of_bad_files_are_refused_at_once(folder, pool):
    with pytest.raises(InputError, match=r"p003\.c"):
        gymnasium.make(ID, programs=[folder, folder / "p003.c"], pool=pool)
    for path in sorted(folder.iterdir())[9:]:
        path.unlink()
    with pytest.raises(InputError, match="correct the source or its flags"):
        gymnasium.make(ID, programs=folder, flags=["-Dreturn=("], pool=pool)


@pytest.mark.parametrize("changed", ["many/p050.c", "many/near.h", "include/far.h", "include/nested.h"])
def test_the_hash_follows_each_file_and_header_but_not_the_folders_place(folder, tmp_path, changed):
    def hash_in(root):
        return content_hash(find_sources(root / "many", ["-I", str(root / "include")]))

    (tmp_path / "include").mkdir()
    (folder / "p050.c").write_text('#include "near.h"\n# include <far.h>\n#include <stdio.h>\n')
    (folder / "near.h").write_text('#include "../many/near.h"\n')
    (tmp_path / "include/far.h").write_text('#include "nested.h"\n')
    (tmp_path / "include/nested.h").write_text("")
    for name in ("many", "include"):
        shutil.copytree(tmp_path / name, tmp_path / "moved" / name)
    assert hash_in(tmp_path) == hash_in(tmp_path / "moved")
    (tmp_path / changed).write_text((tmp_path / changed).read_text() + "#define CHANGED\n")
    assert hash_in(tmp_path) != hash_in(tmp_path / "moved")


@pytest.mark.slow
def test_a_trial_learns_the_same_on_a_cluster_whose_nodes_cannot_see_the_files(folder, pool, caplog):
    agent = {"name": "lm-ma-es", "population": 4, "top_k": 3, "max_steps": 2}
    held_out = shutil.copy(folder / "p005.c", folder.parent / "copy.c")
    train = [str(folder), "builtin-train/csv_stream"]
    config = SweepConfig.parse({"agent": agent, "train": train, "test": str(held_out), "budget": {"iterations": 2}})
    here = load_corpus(config, {}, pool_sees_files=True, lists=False)
    assert len(here[str(folder)].loaded) < FILES - 1
    assert "copy.c is both trained on and held out" in caplog.text
    stored = load_corpus(config, {}, pool_sees_files=True, lists=True)
    assert stored[str(folder)] == load_programs([folder], pool)
    sent = pickle.loads(pickle.dumps(load_corpus(config, {}, pool_sees_files=False, lists=False)))
    assert programs_of(sent, train, pool).digest == programs_of(here, train, pool).digest
    trainings = []
    for corpus in (here, sent):
        trainings.append(Training(config.examples[0], pool, corpus))
        trainings[-1].advance()
        shutil.rmtree(folder, ignore_errors=True)
    np.testing.assert_equal(trainings[0].agent.weights(), trainings[1].agent.weights())
