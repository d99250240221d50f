"""What `auto` answers to open-ended prompts, saved beside the answers of `full` for reading."""

from pathlib import Path

import results

import thinkdial
from thinkdial.options import FIXED_DATE, AskOptions

PROMPTS = Path(__file__).with_suffix(".txt")
KEPT = "answer", "ended", "truncated", "total_tokens", "decisions"


def main() -> None:
    found = {prompt: {} for prompt in PROMPTS.read_text(encoding="utf-8").splitlines()}
    requests = (
        ((prompt, method), prompt, AskOptions(method=method, seed=0, date=FIXED_DATE))
        for prompt in found
        for method in ("full", "auto")
    )
    for (prompt, method), reply in thinkdial.load().as_completed(requests):
        if isinstance(reply, Exception):
            raise reply
        found[prompt][method] = {name: getattr(reply, name) for name in KEPT}
    results.save("open_ended", {"replies": found})


if __name__ == "__main__":
    main()
