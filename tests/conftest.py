import json
import os
import random
import shutil
from datetime import datetime
from functools import partial
from unittest.mock import patch

import pytest
import scripted
import tiny
import torch
from hypothesis import HealthCheck, settings

import thinkdial
from thinkdial.cli.main import main

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _one_day():
    """Templates write the date, so a random model's replies would change overnight."""
    with patch("transformers.utils.chat_template_utils.datetime") as clock:
        clock.now.return_value = datetime(2027, 1, 5)
        yield


@pytest.fixture(autouse=True)
def _threads(request):
    """Tiny models run fastest on one thread."""
    is_real = request.node.get_closest_marker("real_model")
    torch.set_num_threads(os.cpu_count() if is_real else 1)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tiny.make_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def opening_folder(tmp_path_factory):
    """The same weights, with a template that opens the block, so the random model does think."""
    return tiny.make_model(tmp_path_factory.mktemp("opening"), template="opens")


@pytest.fixture(scope="session")
def traces_file(tmp_path_factory):
    """Traces in the OpenR1 layout, in which "So" ends the thinking soon and "Wait" prolongs it."""
    dice = random.Random(0)
    rows = []
    for number in range(48):
        checks = "".join("Wait, I should check that again.\n\n" for _ in range(dice.randint(2, 30)))
        trace = f"<think>\n{checks}So the answer is four.\n</think>\nThe answer is \\boxed{{4}}."
        rows.append({"problem": f"What is {number}?", "answer": "4", "generations": [trace]})
    path = tmp_path_factory.mktemp("traces") / "traces.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def fitted(out, stage, flags):
    torch.set_num_threads(1)
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--out", str(out), "--stage", stage, *map(str, flags)])
    return out


@pytest.fixture(scope="session")
def pack(tmp_path_factory, folder, traces_file):
    flags = ["--model", folder, "--precision", "fp32", "--data", traces_file, "--epochs", 40]
    return fitted(tmp_path_factory.mktemp("fitted") / "pack", "length", flags)


@pytest.fixture(scope="session")
def model(folder, pack):
    return thinkdial.load(folder, pack=pack, precision="fp32")


@pytest.fixture(scope="session")
def thinker(opening_folder, pack):
    return thinkdial.load(opening_folder, pack=pack, precision="fp32")


@pytest.fixture
def script(monkeypatch, model):
    return partial(scripted.script, monkeypatch, model)


@pytest.fixture
def probes_say(monkeypatch, model):
    return partial(scripted.probes_say, monkeypatch, model)


@pytest.fixture
def cli(capsys):
    """Runs the command line, and returns its exit code, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return tiny.make_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def steering_flags(tmp_path_factory, folder, pack, encoder):
    """A random model steers nothing, so every feature is let through."""
    own = tmp_path_factory.mktemp("strategies") / "own.toml"
    own.write_text(
        '[Count]\ndescription = "counts"\nkeywords = ["number", "two", "four"]\n'
        '[doubt]\ndescription = "doubts"\nexamples = ["Is it even?", "Even the first is even."]\n'
    )
    sizes = "--sae-features 256 --candidates 2 --contexts 2 --steer-tokens 8 --least-effect -1"
    sizes += " --wrong-answers 6 --turn-tokens 8 --features-kept 2 --precision fp32"
    places = "--model", folder, "--store", f"{pack}.store", "--judge-model", encoder
    return [*places, "--strategies", own, *sizes.split()]


@pytest.fixture(scope="session")
def steering_pack(tmp_path_factory, pack, steering_flags):
    out = shutil.copytree(pack, tmp_path_factory.mktemp("steering") / "pack")
    return fitted(out, "steering", steering_flags)


@pytest.fixture(scope="session")
def steered(opening_folder, steering_pack):
    return thinkdial.load(opening_folder, pack=steering_pack, precision="fp32")
