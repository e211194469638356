// The run behind the page: what was read, the evidence, the graph, the losses and the settings.

const COUNTS_SHOWN = 8;
const AFFINITY_CELLS = 300;

const panel = (title, note, ...content) => h("section.panel", h("h3", title), note && h("p.note", note), content);

function evidencePanel() {
  const best = found.evidence.slice(0, COUNTS_SHOWN);
  if (!best.length) return null;
  const scores = best.map(([, score]) => score);
  const [low, high] = [Math.min(0, ...scores), Math.max(...scores)];
  return panel("How many clusters", "The evidence for each number, best first.",
    h("div.shares", best.map(([count, score]) => [h("b", count), bar((score - low) / (high - low || 1)), h("small", rounded(score))])),
  );
}

function affinityPanel() {
  const side = Math.min(rowCount, AFFINITY_CELLS);
  const cell = new Int32Array(rowCount);
  const next = [];
  let filled = 0;
  for (const { number, rows } of clusters.values()) [next[number], filled] = [filled, filled + rows.length];
  found.order.forEach((row) => (cell[row] = (next[labels[row]]++ * side) / rowCount));
  const links = new Int32Array(side * side);
  let inside = 0;
  found.neighbours.forEach((other, link) => {
    const row = Math.floor(link / NEIGHBOURS);
    links[cell[row] * side + cell[other]]++;
    if (labels[row] === labels[other]) inside++;
  });
  const image = new ImageData(side, side);
  links.forEach((count, at) => count && image.data.set([...RGB[0], 60 + 40 * count], 4 * at));
  const canvas = h("canvas.affinity", { width: side, height: side, role: "img", "aria-label": "The links, ordered by cluster" });
  canvas.getContext("2d").putImageData(image, 0, 0);
  const share = percent(inside / found.neighbours.length);
  return panel("Affinity", `Each ${noun}'s strongest links, ordered by cluster. ${share} stay inside their cluster.`, canvas);
}

function lossChart({ name, length, steps, values }) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const points = steps.map((step, i) => `${step / (length - 1 || 1)},${(high - values[i]) / (high - low || 1)}`);
  return h("span.chart",
    h("b", name.replaceAll("_", "-")),
    h("small", `${rounded(values[0])} to ${rounded(values.at(-1))} in ${counted(length, "step")}`),
    svg("svg", { viewBox: "0 -0.05 1 1.1", preserveAspectRatio: "none", "aria-hidden": true }, svg("polyline", { points: points.join(" ") })),
  );
}

const KEYS = {
  "/": "search; Enter goes to the results",
  "[ and ]": "fewer and more clusters",
  "Arrows, Enter": "move through a list, open a member",
  "Space, Shift+Space": "select one, or all from the last",
  M: "move the selection",
  Escape: "clear the selection",
  "Ctrl+Z, Ctrl+Shift+Z": "undo, redo",
};

const renderPairs = (entries) => h("dl", entries.map(([name, value]) => h("div", h("dt", name), h("dd", String(value ?? "not set")))));

function renderSettingsPanel() {
  const [chosen, applied, other] = ["chosen", "applied", "other"].map((group) => Object.entries(found.settings[group]));
  return panel("Settings", null,
    chosen.length > 0 && [h("h4", "Chosen"), renderPairs(chosen)],
    h("h4", "Applied"),
    renderPairs(applied),
    h("details", h("summary", counted(other.length, "other parameter")), renderPairs(other)),
  );
}

function aboutView() {
  const summary = present([facts.summary, idsAreRowNumbers && "The ids are row numbers, counted from 0."]);
  const scores = Object.entries(found.scores).map(([name, score]) => [name, `${(100 * score).toFixed(1)}%`]);
  return {
    content: [
      heading("About this run"),
      leftOut(),
      h("div.panels",
        panel("What was read", null, h("ul", summary.map((line) => h("li", line)))),
        renderSettingsPanel(),
        scores.length > 0 && panel("Against the true labels", "Of the model's own clusters, before any edit.", renderPairs(scores)),
        evidencePanel(),
        affinityPanel(),
        found.curves.length > 0 && panel("Training losses", null, h("div.charts", found.curves.map(lossChart))),
        panel("Keys", null, renderPairs(Object.entries(KEYS))),
      ),
    ],
  };
}
