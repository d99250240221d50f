"""Makes up logic and table questions to tune on, since the public ones are test sets."""

import argparse
import json
import random
from itertools import product
from pathlib import Path

from problems import INSTRUCTION

TRAITS = "tall", "married", "left-handed", "retired", "vegetarian", "bilingual", "musical"
TOWNS = "Aldby", "Brill", "Corve", "Dunmere", "Elsing", "Frome", "Garth", "Hurn", "Ince", "Jura"
YEARS = 2019, 2020, 2021, 2022
# Each kind of premise, and when it holds.
PREMISES = {
    "Every member who is {} is {}.": lambda a, b, _: not a or b,
    "Each member is {} or {}, but not both.": lambda a, b, _: a != b,
    "Members who are both {} and {} are {}.": lambda a, b, c: not (a and b) or c,
    "A member who is {} is {} or {}.": lambda a, b, c: not a or b or c,
}


def logic(dice: random.Random) -> tuple[str, str]:
    label = dice.choice(["True", "False", "Uncertain"])

    def literals() -> list[tuple[int, bool]]:
        return [(trait, dice.random() < 0.75) for trait in dice.sample(range(len(TRAITS)), 3)]

    def words(parts: list[tuple[int, bool]]) -> list[str]:
        return [("" if is_so else "not ") + TRAITS[trait] for trait, is_so in parts]

    while True:
        rules = [(dice.choice(list(PREMISES)), literals()) for _ in range(6)]
        fact, claim, _ = literals()
        verdicts = {
            world[claim[0]] == claim[1]
            for world in product((False, True), repeat=len(TRAITS))
            if world[fact[0]] == fact[1]
            and all(PREMISES[kind](*(world[t] == so for t, so in parts)) for kind, parts in rules)
        }
        if verdicts and label == ("Uncertain" if len(verdicts) == 2 else str(min(verdicts))):
            known, asked = words([fact, claim])
            listed = "\n".join(kind.format(*words(parts)) for kind, parts in rules)
            question = f'Is "Sam is {asked}" True, False or Uncertain?'
            return f"{listed}\nSam is a member, and is {known}.\n\n{question}", label


def table(dice: random.Random) -> tuple[str, str]:
    rows = {town: [dice.randrange(120, 990) for _ in YEARS] for town in dice.sample(TOWNS, 9)}
    first, last = sorted(dice.sample(range(len(YEARS)), 2))
    rises = {town: row[last] - row[first] for town, row in rows.items()}
    busy = sum(row[last] for row in rows.values() if row[first] > 500)
    span = f"from {YEARS[first]} to {YEARS[last]}"
    asked = {
        f"Which town gained the most visitors {span}?": max(rises, key=rises.get),
        f"In how many towns did visitors fall {span}?": sum(rise < 0 for rise in rises.values()),
        f"How many came in {YEARS[last]} to the towns that had over 500 in {YEARS[first]}?": busy,
    }
    question = dice.choice(list(asked))
    lines = [["Town", *YEARS], *([town, *row] for town, row in rows.items())]
    listed = "\n".join(" | ".join(map(str, line)) for line in lines)
    return f"Museum visitors:\n{listed}\n\n{question}", str(asked[question])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=100)
    arguments = parser.parse_args()
    dice = random.Random(0)
    with arguments.out.open("w", encoding="utf-8") as file:
        for number in range(arguments.count):
            kind = (logic, table)[number % 2]
            question, answer = kind(dice)
            row = {"id": f"{kind.__name__}/{number}", "question": question + INSTRUCTION}
            print(json.dumps(row | {"answer": answer}), file=file)


if __name__ == "__main__":
    main()
