// Redrawing the page when its state changes, and starting it.

const VIEWS = {
  overview,
  cluster: clusterView,
  map: () => ({ content: heading("Map") }),
  outliers: outlierView,
  duplicates: duplicateView,
  skipped: skippedView,
  unassigned: unassignedView,
  search: searchView,
  selected: selectedView,
  batch: batchView,
  group: groupView,
  about: aboutView,
};

function drawView() {
  const { content, rows } = VIEWS[state.view.name](state.view);
  const view = byId("view");
  document.body.dataset.view = state.view.name;
  // Cards are short until they are filled, and the page must not jump meanwhile.
  view.style.minHeight = scrollY ? `${scrollY + innerHeight - view.offsetTop}px` : "";
  fill(view, content);
  forgetRemoved();
  drawTabs();
  redrawMap({ viewRows: rows ?? null, hoveredRows: null, marked: null });
}

changes.addEventListener("clusters", () =>
  preserveFocus(() => {
    drawControls();
    drawLegend();
    drawView();
  }),
);
changes.addEventListener("view", () => {
  scrollTo(0, 0);
  preserveFocus(drawView);
  if (state.view.name === "cluster" || state.view.name === "group") revealRows(map.viewRows ?? []);
});
changes.addEventListener("page", () => preserveFocus(drawView));
changes.addEventListener("selection", () => preserveFocus(drawSelection));
changes.addEventListener("draft", drawHistoryButtons);

state.view = history.state?.name in VIEWS && history.state.name !== "selected" ? history.state : FIRST_VIEW;
setUpSlider();
loadState();
document.body.dataset.ready = true;
