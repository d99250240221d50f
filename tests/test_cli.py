"""ask, estimate and run, as typed."""

import json
import subprocess
import sys

import pytest

from thinkdial.files.records import RecordFile


@pytest.fixture
def on_tiny(folder, pack):
    return ["--model", folder, "--pack", pack, "--precision", "fp32"]


@pytest.fixture
def run(cli, on_tiny, tmp_path):
    def run(questions, *flags):
        (tmp_path / "in.jsonl").write_text("\n".join(questions))
        files = [tmp_path / "in.jsonl", "--out", tmp_path / "out.jsonl"]
        return cli("run", *files, *on_tiny, "--max-tokens", 30, "--seed", 1, *flags)

    return run


def records(tmp_path):
    return [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]


def rows(count):
    return [json.dumps({"question": f"What is {n}?"}) for n in range(count)]


def test_ask_shows_thinking_then_the_answer_then_counts(cli, on_tiny, script):
    script("<think>Let me think.</think>Four\x1b[2J.<|end|>")
    code, out, err = cli("ask", "Why?", "--budget", 90, *on_tiny)
    assert (code, out) == (0, "Four\\x1b[2J.\n")
    assert err.startswith("Let me think.\n")
    assert "of 90 thinking" in err.splitlines()[-1]
    assert "method guided, ended natural" in err


def test_json_is_one_record_and_nothing_else(cli, on_tiny, model):
    code, out, _ = cli("ask", "Why?", "--json", "--seed", 4, "--max-tokens", 20, *on_tiny)
    assert (code, json.loads(out)) == (0, model.ask("Why?", seed=4, max_tokens=20).to_dict())


def test_estimate(cli, on_tiny, model):
    length = model.estimate("Why?")
    assert 0 < length.low < length.median < length.high
    assert f"About {length.median} thinking tokens" in cli("estimate", "Why?", *on_tiny)[1]


@pytest.mark.parametrize(
    "flags",
    [
        ["--budget", "-2"],
        ["--budget", "1.5"],
        ["--budget", "true"],
        ["--budget", "1", "--budget", "2"],
    ],
)
def test_a_bad_budget_is_refused_before_pytorch_is_imported(flags):
    command = [sys.executable, "-X", "importtime", "-m", "thinkdial", "ask", "Why?", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "budget" in done.stderr.splitlines()[-1]
    assert " torch" not in done.stderr


def test_run_reports_bad_rows_and_answers_the_rest(run, tmp_path, model):
    long = json.dumps({"question": "#" * 5000})
    code, _, err = run(['{"id": "a", "question": "Why?"}', "{oops", long, '{"question": "How?"}'])
    assert code == 1
    assert "row 2: line 2 is not valid JSON" in err
    assert "row 3: the prompt has" in err
    found = {record["id"]: record["answer"] for record in records(tmp_path)}
    assert found == {
        "a": model.ask("Why?", max_tokens=30, seed=1).answer,
        4: model.ask("How?", max_tokens=30, seed=1).answer,
    }


@pytest.mark.parametrize("lost_bytes", [1, 40, 1500])
def test_run_goes_on_after_a_kill_without_loss_or_repeats(run, tmp_path, lost_bytes):
    questions = [*rows(5), *['{"id": "twin", "question": "Why?"}'] * 2]
    run(questions)
    whole, out = records(tmp_path), tmp_path / "out.jsonl"
    out.write_bytes(out.read_bytes()[:-lost_bytes])
    assert run(questions)[0] == 0
    assert sorted(map(json.dumps, records(tmp_path))) == sorted(map(json.dumps, whole))
    assert len(whole) == 7


def test_run_takes_up_added_rows_but_refuses_changed_ones(run, tmp_path):
    run(rows(2))
    assert run(rows(3))[0] == 0
    code, _, err = run(rows(4)[1:])
    assert (code, len(records(tmp_path))) == (2, 3)
    assert "another question" in err


def test_run_refuses_to_mix_options(run, tmp_path):
    run(rows(1), "--budget", 5)
    code, _, err = run(rows(2), "--budget", 6)
    assert (code, len(records(tmp_path))) == (2, 1)
    assert "budget is 5 there and 6 now" in err


@pytest.mark.parametrize("content", ["my notes", '{"id": 1, "question": "mine"}'])
def test_run_never_touches_a_file_that_is_not_its_own(run, tmp_path, content):
    (tmp_path / "out.jsonl").write_text(content)
    assert run(rows(1))[0] == 2
    assert (tmp_path / "out.jsonl").read_text() == content


def test_two_runs_cannot_share_an_output(run, tmp_path):
    with RecordFile(tmp_path / "out.jsonl", {}):
        assert "another run" in run(rows(1))[2]
