"""Answers in LaTeX boxes."""


def boxed(text: str) -> str | None:
    """What lies between the first brace and its partner."""
    depth = 0
    for at, character in enumerate(text):
        depth += (character == "{") - (character == "}")
        if character == "}" and depth == 0:
            return text[text.index("{") + 1 : at].strip()
    return None


def last_box(text: str) -> str | None:
    _, box, rest = text.rpartition("\\boxed")
    return boxed(rest) if box else None
