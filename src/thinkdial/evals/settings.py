"""From the methods and budgets that were asked for to the options of each setting."""

from itertools import product
from typing import Any

from thinkdial.errors import OptionError
from thinkdial.options import BUDGETED, FIXED_DATE, AskOptions, EvalOptions

GUIDED_ONLY = ("soft", "strength", "guide_at", "rule", "answer_style")
CAPPED = ("full", "dynasor", "deer")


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
        shared = {k: v for k, v in given.items() if method == "guided" or k not in GUIDED_ONLY}
        cap = options.cap if method in CAPPED else None
        budgets = options.budget if method in BUDGETED and options.budget else [cap]
        for budget, added in product(budgets, _extensions(options)):
            setting = AskOptions.parse(shared | {"method": method, "budget": budget} | added | own)
            if budget and "budget" not in own:
                # Turns come on top, so that the thinking before them is the same as without.
                more = setting.turns * setting.turn_share(2 * budget)
                setting = setting.model_copy(update={"budget": budget + more})
            if setting.extends or not added:
                settings.append(setting)
    if options.budget and not any(setting.method in BUDGETED for setting in settings):
        raise OptionError(f"budget applies to {', '.join(BUDGETED)}; cap limits the other methods")
    # Only neighbours share tokens, so settings with one prompt stand together.
    return sorted(dict.fromkeys(settings), key=lambda s: (s.system or "", s.method == "off"))


def _extensions(options: EvalOptions) -> list[dict[str, Any]]:
    counts = options.extend or ([1] if options.strategy else [])
    pairs = product(counts, options.strategy or ["routed"])
    return [{}, *({"extend": count, "strategy": strategy} for count, strategy in pairs)]
