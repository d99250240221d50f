// Text from the model or the server goes into the page only as text nodes.
const BUDGETS = [0, 64, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 4096, 8192, -1];
const element = (id) => document.getElementById(id);

async function call(path, options = {}) {
  const key = element("key").value;
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers });
  if (response.status === 401) element("key-form").hidden = false;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let held = "", part; !(part = await reader.read()).done; ) {
    const blocks = (held + part.value).split("\n\n");
    held = blocks.pop();
    for (const block of blocks) if (block.startsWith("data: {")) yield JSON.parse(block.slice(6));
  }
}

class Pane {
  constructor({ methods, strategies }, method) {
    this.root = element("panes").appendChild(element("pane").content.firstElementChild.cloneNode(true));
    this.part("[name=method]").append(...methods.map((name) => new Option(name, name, false, name === method)));
    this.part("[name=strategy]").append(...strategies.map((name) => new Option(name)));
    const dial = Object.assign(this.part("[name=budget]"), { max: BUDGETS.length - 1, value: BUDGETS.indexOf(384) });
    dial.oninput = () => (this.part("output").value = this.budget < 0 ? "no limit" : this.budget);
    dial.oninput();
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  get budget() {
    return BUDGETS[this.part("[name=budget]").value];
  }

  async ask(content, signal) {
    const counts = this.part(".counts");
    for (const name of [".thinking", ".answer", ".decisions"]) this.part(name).replaceChildren();
    Object.assign(counts, { className: "counts", textContent: "Waiting…" });
    const forecasts = [], budget = this.budget;
    const [method, strategy] = ["method", "strategy"].map((name) => this.part(`[name=${name}]`).value || null);
    const body = { messages: [{ role: "user", content }], method, strategy, budget, stream: true, annotate: true };
    this.plot(forecasts, budget);
    try {
      for await (const data of events(await call("v1/chat/completions", { method: "POST", body: JSON.stringify(body), signal }))) {
        if (data.error) throw new Error(data.error.message);
        const { delta, finish_reason, thinkdial: facts = {} } = data.choices[0];
        if (delta.reasoning) this.write(".thinking", delta.reasoning, facts.mark);
        if (delta.content) this.write(".answer", delta.content);
        if (facts.forecast && forecasts.push(facts.forecast)) this.plot(forecasts, budget);
        if (delta.reasoning || delta.content) counts.textContent = "Writing…";
        if (finish_reason)
          counts.textContent = `${facts.thinking_tokens} thinking tokens, ${facts.total_tokens} in all; ended ${facts.ended}`;
        for (const { at, what, why } of facts.decisions ?? [])
          this.part(".decisions").appendChild(document.createElement("li")).textContent = `At ${at}, ${what}: ${why}`;
      }
    } catch (error) {
      if (signal.aborted) counts.textContent = "Stopped";
      else Object.assign(counts, { className: "counts fault", textContent: error.message });
    }
  }

  write(selector, text, mark) {
    const box = this.part(selector);
    const follows = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
    const className = ["guided", "inserted"].includes(mark) ? mark : "turn";
    box.append(mark ? Object.assign(document.createElement("mark"), { className, title: mark, textContent: text }) : text);
    if (follows) box.scrollTop = box.scrollHeight;
  }

  plot(forecasts, budget) {
    const end = Math.max(budget, 1, ...forecasts.map((f) => f.spent));
    const top = Math.max(budget, 1, ...forecasts.map((f) => f.remaining));
    const line = (points) => points.map(([x, y]) => `${40 + (434 * x) / end},${110 - (104 * y) / top}`).join(" ");
    const left = forecasts.length ? forecasts.map((f) => [f.spent, f.budget_left]) : budget > 0 ? [[0, budget], [budget, 0]] : [];
    this.part("polyline.left").setAttribute("points", line(left));
    this.part("polyline.predicted").setAttribute("points", line(forecasts.map((f) => [f.spent, f.remaining])));
    this.part(".top").textContent = top;
    this.part(".end").textContent = `${end} thinking tokens`;
  }
}

let panes = [], running = null;

async function connect() {
  try {
    const [model] = (await (await call("v1/models")).json()).data;
    element("model").textContent = model.id;
    element("panes").replaceChildren();
    panes = ["guided", "cut"].map((method) => new Pane(model.thinkdial, method));
    element("compare").onchange = () => (panes[1].root.hidden = !element("compare").checked);
    element("compare").onchange();
    element("key-form").hidden = true;
    element("go").disabled = false;
    element("fault").textContent = "";
  } catch (error) {
    element("fault").textContent = error.message;
  }
}

element("key-form").onsubmit = (event) => {
  event.preventDefault();
  connect();
};

element("ask").onsubmit = async (event) => {
  event.preventDefault();
  if (running) return running.abort();
  running = new AbortController();
  element("go").textContent = "Stop";
  const shown = panes.filter((pane) => !pane.root.hidden);
  await Promise.all(shown.map((pane) => pane.ask(element("question").value, running.signal)));
  running = null;
  element("go").textContent = "Ask";
};

connect();
