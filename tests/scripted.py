"""Makes a loaded model write fixed text. Only the logits are replaced; the rest is the product."""

import itertools

import numpy as np

from thinkdial.engines.local.pages import common_prefix
from thinkdial.engines.local.request import Request
from thinkdial.program import Probed


def script(monkeypatch, model, text, forever="", after_close="The answer is four.<|end|>"):
    """The reply is `text`, then `forever` over and over; once closed by force, `after_close`."""
    form = model.driver.form
    planned, repeated, fallback = (form.encode(part) for part in (text, forever, after_close))
    runner_up, end = form.encode("4")[0], min(form.end_ids)

    def next_token(request):
        written = request.job.trace.tokens
        plan = planned + repeated * (len(written) // max(len(repeated), 1) + 1)
        plan = [] if request.job.prompt[-len(form.closer) - 1 : -1] == list(form.closer) else plan
        if common_prefix(written, plan) == len(written) < len(plan):
            return plan[len(written)]
        size = len(form.closer)
        closes = [
            i + size for i in range(len(written)) if tuple(written[i : i + size]) == form.closer
        ]
        since = len(written) - (closes[0] if plan and closes else 0)
        return fallback[since] if since < len(fallback) else end

    def resume(request, outlook=None):
        if outlook is not None:
            outlook.logits[:] = -100.0
            outlook.logits[runner_up] = -50.0
            outlook.logits[next_token(request)] = np.float32(0)
        return RESUME(request, outlook)

    monkeypatch.setattr(Request, "resume", resume)


RESUME = Request.resume


def probes_say(monkeypatch, model, *texts, logprob=0.0):
    """Probes get these texts in turn, and then the last one for ever. Returns the probes made."""
    made, answers = [], itertools.chain(texts, itertools.repeat(texts[-1]))

    def probe(request, asked):
        made.append((len(request.job.trace), asked))
        yield from ()
        tokens = model.driver.form.encode(next(answers))[: asked.limit]
        return Probed(tokens, [logprob] * len(tokens))

    monkeypatch.setattr(Request, "_probe", probe)
    return made
