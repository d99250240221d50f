"""Every example in the manual runs. Tiny models and local files stand in for those on the hub."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import tiny
from fake_upstream import fake_upstream
from serving import running, serving

from thinkdial.cli.main import build_parser
from thinkdial.options import DEFAULT_MODEL
from thinkdial.strategies import read_strategies

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "docs/results.md"
PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - {RESULTS})]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    for block in blocks(page, "sh"):
        common = "".join(re.findall(r'common="(.*)"', block))
        for line in block.replace("\\\n", "").replace("$common", common).splitlines():
            if line.removeprefix("scripts/").startswith("thinkdial "):
                yield shlex.split(line, comments=True)[1:]


def pages_with(find):
    return [pytest.param(page, id=page.name) for page in PAGES if list(find(page))]


@pytest.fixture(autouse=True)
def _short_replies(monkeypatch, tmp_path):
    monkeypatch.setattr("thinkdial.methods.limits.DEFAULT_MAX_TOKENS", 120)
    monkeypatch.setattr("thinkdial.methods.limits.ANSWER_RESERVE", 16)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", pages_with(lambda page: blocks(page, "python")))
def test_python_examples_run(page, thinker, capsys):
    with serving(thinker) as server:
        code = "\n".join(blocks(page, "python")).replace("http://127.0.0.1:8000", server.url)
        exec(code.replace(DEFAULT_MODEL, thinker.options.model), {})
    assert capsys.readouterr().out.strip()


@pytest.fixture
def as_run_here(monkeypatch, opening_folder, steering_pack, steering_flags, encoder, traces_file):
    """Turns a command's words into those that run here."""
    Path("mine.csv").write_text("question,answer\nWhat is 2 + 2?,4\n")
    Path("math.jsonl").write_text('{"problem": "What is 2 + 2?", "answer": "4"}')
    Path("mine.jsonl").write_text("".join(traces_file.read_text().splitlines(True)[:8]))
    tiny.make_released(opening_folder, Path("released"))
    shutil.copytree(f"{steering_flags[3]}", "my-pack.store")
    manifest = shutil.copytree(steering_pack, Path("my-pack")) / "manifest.json"
    found = json.loads(manifest.read_text())
    for feature in found["steering"]["features"]:
        feature["strategy"] = feature["strategy"].replace("count", "backtrack")
    manifest.write_text(json.dumps(found))
    monkeypatch.setattr("thinkdial.fit.sources.DEFAULT_DATA", ["mine.jsonl"])
    monkeypatch.setattr("thinkdial.judge.classifier.STEPS", 1)

    def translate(words, url):
        swaps = {"Qwen/Qwen3-8B": opening_folder, "senfu/Qwen3-8B-BG": "released", "8001": 0}
        words = [url if word.startswith("http:") else swaps.get(word, word) for word in words]
        command, more = words[0], {"--model": opening_folder, "--pack": "my-pack"}
        if command == "report":
            return words
        if command == "fit":
            del more["--pack"]
            more |= dict(zip(steering_flags[4:-2:2], steering_flags[5:-2:2], strict=True))
            more["--epochs"] = 1
        more |= {"--port": 0} if command == "serve" else {}
        more |= {"--data": "math.jsonl", "--judge-model": encoder} if "math500" in words else {}
        more |= {"--max-answer-tokens": 4} if command in ("ask", "eval") else {}
        more |= {} if "--upstream" in words else {"--precision": "fp32"}
        return words + [part for pair in more.items() if pair[0] not in words for part in pair]

    return translate


@pytest.mark.parametrize("page", pages_with(commands))
def test_commands_run(page, cli, as_run_here, opening_folder, monkeypatch):
    with running(fake_upstream(opening_folder, "vllm")) as upstream:
        monkeypatch.setattr("uvicorn.Server.run", lambda _, sockets: sockets[0].close())
        for words in commands(page):
            code, _, errors = cli(*as_run_here(words, upstream.url))
            assert code == 0, f"{words}: {errors}"


def test_the_commands_behind_the_results_are_understood():
    found = [build_parser().parse_args(words) for words in commands(RESULTS)]
    assert len(found) > 10


def test_the_strategies_example_is_read():
    (text,) = blocks(ROOT / "docs/steering.md", "toml")
    Path("own.toml").write_text(text)
    assert "roughly" in read_strategies(Path("own.toml"))["estimate"].keywords


def test_links_lead_to_files_and_headings():
    for page in *PAGES, RESULTS:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in slugs, f"{page.name}: {name}#{anchor}"
