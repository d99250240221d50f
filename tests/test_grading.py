from concurrent.futures import ThreadPoolExecutor

import pytest

from thinkdial.grading.maths import MathGrader


@pytest.fixture(scope="module")
def grader():
    with MathGrader() as grader:
        yield grader


@pytest.mark.parametrize(
    ("gold", "answer", "verdict"),
    [
        ("41", "2*50 = 100. Final Answer: **41**", True),
        ("025", "So $\\boxed{25}$.", True),
        ("142.0", "\\boxed{142}", True),
        ("1,000", "\\boxed{1000}", True),
        ("\\frac23", "First \\boxed{1}, no: \\boxed{\\dfrac{2}{3}}", True),
        ("\\frac{1}{2^{80}}", "\\boxed{\\frac{1}{2^{81}}}", False),
        ("2x+y=0", "\\boxed{5x-y=0}", False),
        ("4", "\\boxed{}", False),
    ],
)
def test_verdicts_off_the_main_thread(grader, gold, answer, verdict):
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(grader.grade, gold, answer).result() is verdict


def test_an_endless_answer_is_an_error_and_the_next_is_graded():
    with MathGrader(time_limit=3) as grader:
        assert grader.grade("1", "\\boxed{9^{9^{9^9}}}") is None
        assert grader.grade("1", "\\boxed{1}") is True
