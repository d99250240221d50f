"""From the methods and budgets that were asked for to the options of each setting."""

from itertools import product
from typing import Any

from thinkdial.errors import OptionError
from thinkdial.options import FIXED_DATE, TAKE_BUDGETS, AskOptions, EvalOptions

# The options that only some methods get.
ONLY_FOR: dict[str, tuple[str, ...]] = dict.fromkeys(
    ("strength", "guide_at", "rule", "answer_style"), ("guided", "auto")
)
ONLY_FOR |= {"soft": ("guided",), "thrift": ("auto",), "without": ("auto",)}
CAPPED = ("full", "dynasor", "deer", "auto")


def settings_for(options: EvalOptions, common: dict[str, Any]) -> list[AskOptions]:
    """`common` holds the reply options that were given for all settings."""
    given = {name: value for name, value in common.items() if value is not None}
    given = {"seed": 0, "date": FIXED_DATE} | given
    default = ("full", "off", "cut", "guided") if options.budget else ("full", "off")
    settings: list[AskOptions] = []
    for text in options.method or default:
        method, *pairs = (part.strip() for part in text.split(","))
        if not all("=" in pair for pair in pairs):
            raise OptionError(f"method: write NAME or NAME,option=value, one a flag (got {text!r})")
        own = {k.replace("-", "_"): v for k, _, v in (pair.partition("=") for pair in pairs)}
        shared = {k: v for k, v in given.items() if method in ONLY_FOR.get(k, [method])}
        for budget, added in product(_budgets(method, options), _extensions(options)):
            setting = AskOptions.parse(shared | {"method": method, "budget": budget} | added | own)
            if budget and "budget" not in own:
                # Turns come on top, so that the thinking before them is the same as without.
                more = setting.turns * setting.turn_share(2 * budget)
                setting = setting.model_copy(update={"budget": budget + more})
            if setting.extends or not added:
                settings.append(setting)
    if options.budget and not any(setting.method in TAKE_BUDGETS for setting in settings):
        raise OptionError(
            f"budget applies to {', '.join(TAKE_BUDGETS)}; cap limits the other methods"
        )
    # Only neighbours share tokens, so settings with one prompt stand together.
    return sorted(dict.fromkeys(settings), key=lambda s: (s.system or "", s.method == "off"))


def _budgets(method: str, options: EvalOptions) -> list[int | None]:
    budgets = options.budget if method in TAKE_BUDGETS else ()
    caps = [options.cap] if options.cap and method in CAPPED else []
    return [*budgets, *caps] or [None]


def _extensions(options: EvalOptions) -> list[dict[str, Any]]:
    counts = options.extend or ([1] if options.strategy else [])
    pairs = product(counts, options.strategy or ["routed"])
    return [{}, *({"extend": count, "strategy": strategy} for count, strategy in pairs)]
