// The slider over the levels of the hierarchy, and its marks.

const lastLevel = found.levels.length - 1;
const markedLevels = range(found.levels.length).filter((level) => found.levels[level].suggested || level === fittedLevel);

function createMark(level) {
  const { count } = found.levels[level];
  const label = `${counted(count, "cluster")}, ${level === fittedLevel ? "as fitted" : "suggested"}`;
  return h(level === fittedLevel ? "button.fitted" : "button", { title: label, "aria-label": label, onclick: () => setLevel(level) }, count);
}

/** Shift the marks so that none overlap. Each one's tick stays at its level. */
function layOutMarks() {
  const { children: marks, clientWidth } = byId("marks");
  const ticks = markedLevels.map((level) => (clientWidth * level) / lastLevel);
  const markWidth = marks[0]?.offsetWidth;
  let minPosition = 0;
  ticks.forEach((tick, index) => {
    const maxPosition = clientWidth - (ticks.length - 1 - index) * markWidth;
    const position = Math.min(Math.max(tick, minPosition), maxPosition);
    minPosition = position + markWidth;
    marks[index].style.cssText = `left:${position}px;--tick-offset:${tick - position}px`;
  });
}

function setUpSlider() {
  byId("level").hidden = lastLevel < 1;
  Object.assign(byId("slider"), { max: lastLevel, oninput: () => setLevel(byId("slider").valueAsNumber) });
  byId("coarser").onclick = () => setLevel(state.level - 1);
  byId("finer").onclick = () => setLevel(state.level + 1);
  fill(byId("marks"), markedLevels.map(createMark));
  new ResizeObserver(layOutMarks).observe(byId("marks"));
}
