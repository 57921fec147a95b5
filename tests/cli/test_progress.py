import time
from contextlib import nullcontext

import click
import pytest

from envkiln import Project, Reporter
from envkiln.cli.common import progress
from envkiln.cli.common.activity import Activity


@pytest.mark.parametrize(
    ("done", "seconds", "compiles", "timing"),
    [
        (10**9, 20, False, "about 60 s left"),
        (10**9, 100, True, "at least 5 min left"),
        (10**6, 20, False, "20 s so far"),
        (4 * 10**9, 20, True, "20 s so far"),
    ],
)
def test_the_time_left_is_told_only_when_the_bytes_predict_it(done, seconds, compiles, timing):
    activity = Activity("cell", 4 * 10**9, 31, compiles, done, 12, time.monotonic() - seconds)
    assert str(activity).startswith("cell: 12 of 31 layers, ") and str(activity).endswith(f" of 4.00 GB, {timing}")


def test_a_build_advances_to_the_end_of_what_it_announced(made_up, repository):
    class Tally(Reporter):
        def making_layers(self, label, layers, total_bytes, *, runs_user_code):
            announced.append((label, layers, total_bytes))
            return nullcontext(sizes.append)

    announced, sizes = [], []
    repository.wheel("lib", "1.0")
    made_up.write("data/table.bin", bytes(300_000))
    made_up.extend("pip: [lib]\nfiles: {/data: data}")
    made_up.envkiln("lock")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in made_up.env.items():
            patch.setenv(name, value)
        project = Project(made_up.matrix, layout=made_up.layout, cache=made_up.cache, reporter=Tally())
        project.build(project.cells())
        project.build(project.cells())
    assert announced == [("fake:py3.12-cpu", len(sizes), sum(sizes))] and sum(sizes) > 300_000


def test_a_log_gets_a_line_during_a_series_of_short_tasks(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 1)
    said, deadline = "", time.monotonic() + 60
    with click.Context(click.Command("publish")):
        reporter = progress.PlainLines()
        while not said and time.monotonic() < deadline:
            with reporter.task("uploading"):
                time.sleep(0.01)
            said = capsys.readouterr().err
    assert "uploading" in said


def test_a_log_gets_one_line_for_all_running_work_and_a_count_of_routine_notes(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0.01)
    said = ""
    with click.Context(click.Command("build")):
        reporter = progress.PlainLines()
        with reporter.making_layers("cell", 2, 10**9, runs_user_code=False) as advance:
            with reporter.task("numpy"), reporter.task("scipy"):
                advance(10**8)
                while "cell: 1 of 2 layers, 100.0 MB of 1.00 GB" not in said or "(now: numpy)" not in said:
                    said += capsys.readouterr().err
            reporter.detail("nothing to do")
    said += capsys.readouterr().err
    assert "nothing to do" not in said and "1 routine note not shown; -v shows them\n" in said
