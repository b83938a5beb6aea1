from passlab import progress
from passlab.cli import progress as shown
from passlab.cli.output import table


def test_parts_cover_the_items_and_each_tenth_is_said_once(monkeypatch, capsys):
    monkeypatch.setattr(shown, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "listeners", [shown.Display()])
    assert [len(part) for part in progress.in_parts("Work", range(100), 2)] == [2, 4, 8, 16, 32, 38]
    assert capsys.readouterr().err.splitlines() == [f"Work: {done} of 100" for done in (0, 14, 30, 62)]


def test_a_tables_cells_are_aligned_text():
    assert table(("name", ">n"), [("{a}\n[b]", 1), ("c", 100)]).splitlines() == [
        "name       n",
        "────────────",
        "{a} [b]    1",
        "c        100",
    ]
