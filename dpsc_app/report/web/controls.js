// What surrounds every view: the tabs, the title, the legend, the selection's bar and keys.

const TABS = [
  found.batch && ["batch", "This batch"],
  ["overview", "Clusters"],
  ["map", "Map"],
  found.hasOutlierScores && ["outliers", "Outliers", outliers.length],
  copies.length > 0 && ["duplicates", "Duplicates", copies.length],
  found.unassigned && ["unassigned", "Unassigned"],
  facts.skipped.length > 0 && ["skipped", "Skipped", facts.skipped.length],
  ["about", "About"],
].filter(Boolean);

fill(byId("tabs"), TABS.map(([name, label, count]) =>
  h("button", { onclick: () => show({ name }), "data-view": name }, label, count > 0 && h("small", whole(count))),
));

function drawTabs() {
  const { name, query } = state.view;
  for (const tab of byId("tabs").children) tab.ariaCurrent = tab.dataset.view === ({ cluster: "overview", group: "batch" }[name] ?? name);
  if (document.activeElement !== byId("search")) byId("search").value = query ?? "";
}

function drawControls() {
  const level = found.levels[state.level];
  const title = `${counted(clusters.size, "cluster")} in `;
  document.title = title + facts.title;
  fill(document.querySelector("h1"), title, h("bdi", facts.title));
  const standing = level && state.level !== fittedLevel && `${level.suggested ? "a suggested cut; " : ""}fitted with ${found.numbers.length}`;
  const edits = state.edits.length > 0 && counted(state.edits.length, "edit");
  byId("subtitle").textContent = present([counted(facts.total, noun), found.settings.applied.estimator, standing, edits]).join(" · ");
  Object.assign(byId("slider"), { value: state.level, ariaValueText: level && counted(level.count, "cluster") });
  drawHistoryButtons();
}

function drawHistoryButtons() {
  byId("undo").disabled = !state.edits.length && !state.nameDraft;
  byId("redo").disabled = !state.undone.length || Boolean(state.nameDraft);
}

function drawLegend() {
  const most = largest([...clusters.values()].map(({ rows }) => rows.length));
  const entry = (cluster) =>
    h("button", { ...tinted(cluster.number), ...stressing(cluster), onclick: () => showCluster(cluster.number), "data-key": `legend-${cluster.number}` },
      chip(cluster.number),
      bar(cluster.rows.length / most),
      h("small", whole(cluster.rows.length)),
    );
  fill(byId("legend"), [...clusters.values()].map(entry));
}

function drawSelection() {
  const { size } = state.selection;
  byId("selection").hidden = !size;
  fill(byId("selection"),
    h("b", `${whole(size)} selected`),
    h("button.primary", { onclick: () => pickAndMove([...state.selection]), "data-key": "move" }, "Move to…"),
    h("button", { onclick: showSelection }, "Show"),
    h("button", { onclick: () => selectOnly([]) }, "Clear"),
  );
  for (const box of document.querySelectorAll("[data-row]")) box.checked = state.selection.has(Number(box.dataset.row));
  redrawMap();
}

byId("undo").onclick = undoEdit;
byId("redo").onclick = redoEdit;
byId("export").onclick = openExport;
byId("dialog").onclick = ({ target, offsetX, offsetY }) => {
  const outside = offsetX < 0 || offsetY < 0 || offsetX > target.offsetWidth || offsetY > target.scrollHeight;
  if (target === byId("dialog") && outside) target.close();
};

const SHORTCUTS = {
  "/": () => byId("search").select(),
  "[": () => byId("level").hidden || setLevel(state.level - 1),
  "]": () => byId("level").hidden || setLevel(state.level + 1),
  m: () => state.selection.size && pickAndMove([...state.selection]),
  escape: () => selectOnly([]),
};
addEventListener("keydown", (event) => {
  if (byId("dialog").open || event.target.matches("#search, select")) return;
  const key = event.key.toLowerCase();
  const command = (event.ctrlKey || event.metaKey) && !event.altKey;
  // A name field keeps its keys, except for undo and redo while it has no draft.
  if (event.target.matches("input.name") && (!command || state.nameDraft)) return;
  const action = command ? { z: event.shiftKey ? redoEdit : undoEdit, y: redoEdit }[key] : SHORTCUTS[key];
  if (!action) return;
  event.preventDefault();
  action();
});
