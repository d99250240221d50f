"""The figures on added turns, from the shipped pack and the committed records."""

from accuracy import shown, tasks
from markup import prose, table
from results import read

from thinkdial.intervals import Interval
from thinkdial.pack.finding import SHIPPED
from thinkdial.pack.pack import Pack
from thinkdial.report import turns


def interval(saved: dict, form: str, scale: int = 1) -> str:
    return Interval(saved["mean"], *saved["interval"]).text(form, scale)


def features() -> list[str]:
    found = Pack.load(SHIPPED / "smollm3-3b").steering
    sae, router = found.facts["sae"], found.facts["router"]
    rows = [
        [
            feature.strategy,
            feature.index,
            ", ".join(
                list(dict.fromkeys(t.strip().lower() for t in feature.facts["top_tokens"]))[:3]
            ),
            f"{feature.facts['effect']:.1f}",
            f"{100 * feature.facts['correction']:.0f}",
        ]
        for feature in found.features
    ]
    gains = {name: interval(gain, "+z.1f", 100) for name, gain in router["routed_over"].items()}
    picks = [
        [name, f"{100 * rate:.1f}", gains.get(name, "")]
        for name, rate in router["corrected"].items()
    ]
    return [
        prose(f"""The SAE has {sae["features"]:,} features. On {sae["held_out_tokens"]:,} held-out
        tokens it leaves {sae["unexplained_variance"]:.0%} of the variance unexplained, and
        {sae["dead_features"]:,} features never fire. Its output raises the model's loss from
        {sae["loss"]:.2f} to {sae["loss_through_sae"]:.2f}. Of {sum(found.facts["tried"].values())}
        candidates, these are kept:"""),
        table(["Strategy", "Feature", "Top tokens", "Effect", "Corrected, %"], rows),
        f"The router, by cross-validation on {router['contexts']} wrong answers:",
        table(["Pick", "Corrected, %", "`routed` is better by, points"], picks),
    ]


def judge() -> list[str]:
    rows = [
        [name, one["spans"], interval(one["agreement"], ".2f")]
        + [f"{one[share]:.0%}" for share in ("found", "false_alarms")]
        for name, one in read("judge_agreement")["strategies"].items()
    ]
    return [table(["Strategy", "Spans", "Agreement", "Uses found", "False alarms"], rows)]


def steering_success() -> list[str]:
    return shown(turns.steering_success(tasks("development")["dev"]))


def added_turns() -> list[str]:
    results = tasks("turns")["math500"]
    return shown(turns.by_turn(results), turns.against_wait(results))


PARTS = features, judge, steering_success, added_turns
