"""The report's figures, on records whose answers are known."""

import json
import shutil

import pytest

from thinkdial.report import analyses, comparing, plots
from thinkdial.report.results import read_results

MARKUP = "<script>alert(1)</script> $x^$ \x1b[2J"


def write(folder, method, right, tokens, budget=None, ids=range(100), text="Why?", **more):
    """The first `right` problems are answered rightly."""
    options = {"method": method, "model_fingerprint": "0", "precision": "fp32", **more}
    options |= {"budget": budget} if budget else {}
    fixed = {"task": "sums", "model": "tiny", "sample": 0, "problem": "", "format": 1}
    fixed |= {"ended": "natural", "led_in": False, "truncated": False, "reflections": 0}
    fixed |= {"answer_tokens": 10, "probe_tokens": 0, "thinking_tokens": tokens - 10}
    fixed |= dict.fromkeys(("question", "gold", "thinking", "answer"), text)
    lines = [
        json.dumps(
            {"id": n, "correct": n < right, "total_tokens": tokens, "options": options} | fixed
        )
        for n in ids
    ]
    path = folder / f"{len(list(folder.iterdir()))}.jsonl"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture
def results(tmp_path):
    write(tmp_path, "off", 50, 100)
    write(tmp_path, "cut", 70, 500, budget=400)
    write(tmp_path, "guided", 79, 300, budget=400)
    write(tmp_path, "full", 80, 2000)
    return lambda: read_results(tmp_path)[0]


def test_the_cheapest_setting_depends_on_the_distance(results):
    assert comparing.cheapest_within(results(), 0.5) is None
    assert comparing.cheapest_within(results(), 1).setting.name == "guided 400"
    assert comparing.cheapest_within(results(), 30).setting.name == "off"


def test_the_cut_curve_is_read_at_equal_tokens(results):
    found = results()
    problems, height = comparing.above_cut_curve(found, found.settings[2])
    assert (problems, height.mean) == (100, pytest.approx(0.79 - 0.60))
    assert 0.1 < height.low < height.mean < height.high < 0.3


def test_differences_use_only_shared_problems(results, tmp_path):
    write(tmp_path, "guided", 79, 200, budget=400, ids=range(70, 90), guide_at="token")
    (variant,) = comparing.against_budget_rival(results(), "guided")
    assert (variant.setting.name, variant.baseline.name) == (
        "guided 400 guide_at=token",
        "guided 400",
    )
    assert (variant.problems, variant.accuracy.mean, variant.tokens.mean) == (20, 0, -100)


def test_the_plot_says_when_a_setting_has_fewer_problems(results, tmp_path):
    assert b"n = " not in plots.accuracy_against_tokens(results())
    write(tmp_path, "deer", 79, 900, ids=range(20))
    write(tmp_path, "guided", 79, 900, budget=9000, ids=range(30))
    plot = plots.accuracy_against_tokens(results())
    assert b"deer, n = 20 of 100" in plot
    assert b"guided, n = 100, 30 of 100" in plot


def test_change_in_length_is_relative_to_full(results):
    (row,) = analyses.change_in_length(results()).rows
    assert row == ["guided 400, long", 100, f"{1700 / 1990:.1%}", "80.0%", "79.0%"]


def test_copies_stray_files_and_a_half_written_line_change_nothing(results, tmp_path):
    shutil.copy(tmp_path / "0.jsonl", tmp_path / "0 copy.jsonl")
    (tmp_path / "questions.jsonl").write_text('{"id": 1, "question": "Why?"}\n')
    with (tmp_path / "1.jsonl").open("a") as file:
        file.write('{"id": 100, "corr')
    assert [len(setting.records) for setting in results().settings] == [100] * 4


def test_a_damaged_record_is_named(results, tmp_path, cli):
    with (tmp_path / "1.jsonl").open("a") as file:
        file.write("oops\n")
    code, _, err = cli("report", tmp_path)
    assert (code, "line 101" in err) == (2, True)


def test_text_stays_text(results, tmp_path, cli):
    write(tmp_path, "cut", 1, 50, budget=9, ids=[0], text=MARKUP, system=MARKUP[18:])
    code, out, _ = cli("report", tmp_path, "--problem", 0)
    page = (tmp_path / "report.html").read_text()
    assert (code, "\x1b" in out, "script>" in page) == (0, False, False)
    assert "&lt;script&gt;alert(1)" in page
