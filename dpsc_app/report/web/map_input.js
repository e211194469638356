// Pointing at the map, zooming it, and selecting on it.

const POINTER_REACH = 14;
const MOST_ZOOM = 300;
const LEAST_DRAG = 5;
const MAX_STRAIGHT_PATH_RATIO = 1.25; // of a path's length to the distance between its ends
const pointers = new Map();
let dragged = 0;

function rowAt({ offsetX, offsetY }) {
  let [nearest, least] = [null, POINTER_REACH ** 2];
  for (const row of map.inView) {
    const distance = (screenX[row] - offsetX) ** 2 + (screenY[row] - offsetY) ** 2;
    if (distance < least) [nearest, least] = [row, distance];
  }
  return nearest;
}

function panBy(x, y) {
  redrawMap({ x: clamp(map.x - x / mapScale(), 0, 1), y: clamp(map.y - y / mapScale(), 0, 1) });
}

/** Zoom so that the place at (`x`, `y`) stays there. */
function zoomBy(factor, x = map.width / 2, y = map.height / 2) {
  const zoom = clamp(map.zoom * factor, 1, MOST_ZOOM);
  const drift = 1 - zoom / map.zoom;
  map.zoom = zoom;
  if (zoom === 1) return zoomToAll();
  panBy((x - map.width / 2) * drift, (y - map.height / 2) * drift);
}
const zoomToAll = () => redrawMap({ x: 0.5, y: 0.5, zoom: 1 });

/** Zoom out if any of `rows` lies outside the viewport. */
function revealRows(rows) {
  const isVisible = (row) =>
    Math.abs(found.x[row] / MAP_STEPS - map.x) * mapScale() < map.width / 2 &&
    Math.abs(found.y[row] / MAP_STEPS - map.y) * mapScale() < map.height / 2;
  if (!rows.every(isVisible)) zoomToAll();
}

/** A straight `path` encloses nothing, so it stands for the diagonal of a rectangle. */
function getSelectionOutline(path) {
  const [start, end] = [path[0], path.at(-1)];
  const getDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  const length = sum(path.slice(1).map((point, index) => getDistance(point, path[index])));
  if (!length || length > MAX_STRAIGHT_PATH_RATIO * getDistance(start, end)) return path;
  const [[left, right], [top, bottom]] = [0, 1].map((axis) => {
    const [center, radius] = [(start[axis] + end[axis]) / 2, Math.max(Math.abs(start[axis] - end[axis]), POINTER_REACH) / 2];
    return [center - radius, center + radius];
  });
  return [[left, top], [right, top], [right, bottom], [left, bottom]];
}

/** Filling the outline once and looking each row up is quicker than testing each against it. */
function rowsInside(outline) {
  const pen = new OffscreenCanvas(map.width, map.height).getContext("2d", { willReadFrequently: true });
  outline.forEach(([x, y]) => pen.lineTo(x, y));
  pen.fill();
  const { data } = pen.getImageData(0, 0, map.width, map.height);
  return map.inView.filter((row) => data[4 * (Math.floor(screenY[row]) * map.width + Math.floor(screenX[row])) + 3]);
}

function selectOnMap(rows, add) {
  (add ? select : selectOnly)(rows);
  if (rows.length && state.view.name !== "map") showSelection();
}

function showTip(row, event) {
  const tip = byId("tip");
  tip.hidden = row === null;
  if (row !== null && row !== map.marked) {
    const telling = columns.length ? tellingColumns(clusters.get(labels[row])).slice(0, 3) : [];
    fill(tip,
      facts.pictures && picture(row),
      h("b", h("bdi", formatId(row))),
      chip(labels[row]),
      texts && renderExcerpt(row),
      telling.map((column) => h("small", h("bdi", column.name), `: ${cellText(column, column.values[row])}`)),
    );
  }
  markOnMap(row);
  if (row === null) return;
  const beside = (at, size, room) => `${Math.max(0, at + size + 16 < room ? at + 14 : at - size - 14)}px`;
  tip.style.left = beside(event.offsetX, tip.offsetWidth, map.width);
  tip.style.top = beside(event.offsetY, tip.offsetHeight, map.height);
}

function drag(event) {
  const [before, now] = [pointers.get(event.pointerId), [event.offsetX, event.offsetY]];
  const [x, y] = [now[0] - before[0], now[1] - before[1]];
  const other = [...pointers.values()].find((place) => place !== before);
  pointers.set(event.pointerId, now);
  dragged += Math.hypot(x, y);
  if (other) {
    const span = (place) => Math.hypot(place[0] - other[0], place[1] - other[1]) || 1;
    zoomBy(span(now) / span(before), ...other);
  } else if (map.lasso.length) map.lasso.push(now);
  else panBy(x, y);
  requestMapFrame();
}

function release(event) {
  if (!pointers.delete(event.pointerId)) return;
  const path = map.lasso.splice(0);
  requestMapFrame();
  if (event.type === "pointerup" && dragged >= LEAST_DRAG && path.length > 1) {
    selectOnMap(rowsInside(getSelectionOutline(path)), event.shiftKey);
  }
}

Object.assign(map.canvas, {
  onpointerdown(event) {
    const place = [event.offsetX, event.offsetY];
    const selecting = byId("lasso").ariaPressed === "true" && !event.button && !pointers.size;
    dragged = pointers.size && Infinity;
    pointers.set(event.pointerId, place);
    map.lasso = selecting ? [place] : [];
    map.canvas.setPointerCapture(event.pointerId);
    showTip(null);
  },
  onpointermove: (event) => (pointers.has(event.pointerId) ? drag(event) : showTip(rowAt(event), event)),
  onclick(event) {
    const row = dragged < LEAST_DRAG ? rowAt(event) : null;
    if (row !== null) openDetail(row);
  },
  onpointerup: release,
  onpointercancel: release,
  onpointerleave: () => showTip(null),
  oncontextmenu: (event) => event.preventDefault(),
  onwheel(event) {
    event.preventDefault();
    showTip(null);
    zoomBy(Math.exp(-clamp(event.deltaY * (event.deltaMode ? 30 : 1), -150, 150) / 300), event.offsetX, event.offsetY);
  },
  onkeydown(event) {
    const action = MAP_KEYS[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  },
});

const MAP_KEYS = {
  ArrowLeft: () => panBy(60, 0),
  ArrowRight: () => panBy(-60, 0),
  ArrowUp: () => panBy(0, 60),
  ArrowDown: () => panBy(0, -60),
  "+": () => zoomBy(1.6),
  "=": () => zoomBy(1.6),
  "-": () => zoomBy(1 / 1.6),
  0: zoomToAll,
  Enter: (event) => selectOnMap(map.inView, event.shiftKey),
};
byId("zoom-in").onclick = MAP_KEYS["+"];
byId("zoom-out").onclick = MAP_KEYS["-"];
byId("zoom-all").onclick = zoomToAll;
for (const mode of ["lasso", "pan"]) {
  byId(mode).onclick = () => ["lasso", "pan"].forEach((other) => (byId(other).ariaPressed = other === mode));
}
