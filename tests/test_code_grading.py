"""Model-written programs are graded, and stay inside their sandbox."""

import json
import shutil
import socket

import pytest

from thinkdial.grading.code import is_right_code
from thinkdial.grading.sandbox import Sandbox, SandboxError

DOUBLING = json.dumps(
    {"function": None, "tests": [{"input": "1", "output": "2\n"}, {"input": "4", "output": "8"}]}
)
ADDING = json.dumps({"function": "add", "tests": [{"input": "[1]\n2", "output": "[1, 2]"}]})
SOLUTION = "class Solution:\n    def add(self, a: List[int], b): print('note'); return {}"


@pytest.fixture(scope="module")
def sandbox():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    return Sandbox()


@pytest.mark.parametrize(
    ("gold", "code", "verdict"),
    [
        (DOUBLING, "print(2 * int(input()))", True),
        (
            DOUBLING,
            "if __name__ == '__main__':\n    print(2.0 * int(input()), '')\n    exit()",
            True,
        ),
        (DOUBLING, "print(int(input()) + 1)", False),
        (DOUBLING, "print(2 * int(input())); 1 / 0", False),
        (DOUBLING, "not python", False),
        (ADDING, SOLUTION.format("(*a, b)"), True),
        (ADDING, SOLUTION.format("[b, *a]"), False),
    ],
)
def test_the_last_block_must_pass_every_test(sandbox, gold, code, verdict):
    answer = f"```python\nprint(0)\n```\nBetter:\n```python\n{code}\n```\n```text\n2\n```"
    assert is_right_code(sandbox, gold, answer) is verdict


def test_an_answer_without_code_is_wrong(sandbox):
    assert is_right_code(sandbox, DOUBLING, "Double it.") is False


def test_the_users_files_variables_and_network_are_out_of_reach(sandbox, tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("mine")
    monkeypatch.setenv("SECRET", "mine")
    assert sandbox.run("open('/tmp/own', 'w').write('x'); print('fine')", "") == "fine\n"
    assert sandbox.run(f"print(open({str(tmp_path / 'secret')!r}).read())", "") is None
    assert sandbox.run("import os; print(os.environ['SECRET'])", "") is None
    assert sandbox.run("open('/elsewhere', 'w')", "") is None
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert (
            sandbox.run(f"import socket; socket.create_connection({server.getsockname()})", "")
            is None
        )


def test_time_memory_and_output_are_capped(sandbox, monkeypatch):
    assert sandbox.run("bytearray(3 * 2**30)", "") is None
    assert sandbox.run("for _ in range(80): print('x' * 2**20)", "") is None
    monkeypatch.setattr("thinkdial.grading.sandbox.SECONDS", 1)
    assert sandbox.run("while True: pass", "") is None


def test_without_bubblewrap_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SandboxError, match="install bubblewrap"):
        Sandbox()
