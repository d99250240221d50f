"""What `auto` answers to open-ended prompts, saved beside the answers of `full` for reading."""

from collections import defaultdict
from pathlib import Path

from results import FOLDER

import thinkdial
from thinkdial.files.records import RecordFile
from thinkdial.options import FIXED_DATE, AskOptions

PROMPTS, RECORDS = Path(__file__).with_suffix(".txt"), FOLDER / "open_ended.jsonl"
METHODS = "full", "auto"
COMMON = {"seed": 0, "date": str(FIXED_DATE)}
KEPT = "answer", "ended", "truncated", "total_tokens", "decisions"


def main() -> None:
    with RecordFile(RECORDS, COMMON) as records:
        done, found = {record["id"] for record in records.finished()}, defaultdict(dict)
        requests = (
            ((prompt, method), prompt, AskOptions.parse(COMMON | {"method": method}))
            for prompt in PROMPTS.read_text(encoding="utf-8").splitlines()
            if prompt not in done
            for method in METHODS
        )
        for (prompt, method), reply in thinkdial.load().as_completed(requests):
            if isinstance(reply, Exception):
                raise reply
            found[prompt][method] = {name: getattr(reply, name) for name in KEPT}
            if len(found[prompt]) == len(METHODS):
                records.add(prompt, found[prompt])


if __name__ == "__main__":
    main()
