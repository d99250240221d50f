"""What the words of a request say about the answer that it wants. Doubt goes to the longer one.

The model cannot be asked: it ends a short answer as readily after "Show your work" as after a bare
question, and boxes something with confidence in the middle of an essay.
"""

import re

ASKS_FOR_BOX = re.compile(r"\b(?:answer|result)\b[^.\n]{0,60}\\boxed", re.IGNORECASE)
ASKS_FOR_MORE = re.compile(
    r"""\b(?: show | expla\w+ | steps? | prove | proof | justif\w+ | why | deriv(?:e|ation)
    | reasoning | working | detail\w* | describe | discuss | teach | tutor | learn | walk\s+me
    | (?:full|complete|worked|your)\s+solution | how\s+(?:do|did|can|would|should)\s+(?:i|we|you)
    | code | program | python | json | format | language | translate
    | (?:answer|reply|respond|write)\s+(?:as\s+a\s+poem|in\s+(?-i:[A-Z])\w+) )\b""",
    re.IGNORECASE | re.VERBOSE,
)
ASKS_FOR_QUANTITY = re.compile(
    r"""\b(?: how\s+(?:many|much|long|far|old) | find | compute | calculate | evaluate | solve
    | simplify )\b | \bwhat(?:\s+is|'s)\s+(?: [-\d$(\\] | (?:the|its|his|her|their)\s+(?:\w+\s+)?
    (?: sum | product | value | total | number | remainder | area | volume | length | probability
    | average | mean | ratio | cost | price | speed | age )\b )""",
    re.IGNORECASE | re.VERBOSE,
)
IS_OPEN_ENDED = re.compile(
    r"""``` | \b(?: write | draft | essay | story | poem | letter | e-?mail | summar\w+ | list
    | plan | design | compare | advi[cs]e | suggest\w* | recommend\w* | should | best | opinion
    | prove | proof | why | describe | discuss | translate | code | program | script | implement\w*
    | bugs? | debug | errors? | fix | review )\b""",
    re.IGNORECASE | re.VERBOSE,
)


def wants_result_alone(request: str) -> bool:
    return bool(ASKS_FOR_BOX.search(request)) and not ASKS_FOR_MORE.search(request)


def could_answer(request: str, result: str) -> bool:
    """Where a quantity was asked for, a box of words is only the model obeying the probe."""
    return bool(result) and bool(ASKS_FOR_BOX.search(request) or re.search(r"\d", result))


def has_one_result(request: str) -> bool:
    """Whether the work leads to something that a box can hold, however long the answer must be."""
    if ASKS_FOR_BOX.search(request):
        return True
    is_sum = bool(ASKS_FOR_QUANTITY.search(request)) and any(map(str.isdecimal, request))
    return is_sum and not IS_OPEN_ENDED.search(request)
