// Drawing the map. Dots are blended straight into pixels, as 100,000 calls to draw would be slow.

const MAP_STEPS = 65535;
const MAP_MARGIN = 26;
const FEW_IN_VIEW = 150; // then each dot shows its picture or its cluster's number
const map = {
  canvas: byId("map"), x: 0.5, y: 0.5, zoom: 1, width: 0, height: 0,
  viewRows: null, hoveredRows: null, marked: null, lasso: [], dots: null, inView: [], frame: 0, version: 0,
};
const screenX = new Float32Array(rowCount);
const screenY = new Float32Array(rowCount);
const rgbOf = (colour) => colour.match(/[\d.]+/g).map(Number);
const RGB = found.colours.map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
const mapScale = () => (Math.min(map.width, map.height) - 2 * MAP_MARGIN) * map.zoom;
const pixelRatio = () => Math.min(devicePixelRatio, 2);

function project() {
  const scale = mapScale();
  map.inView = [];
  for (let i = rowCount - 1; i >= 0; i--) {
    const row = found.byTypicality[i]; // the clusters take turns, so that none hides the others
    const x = (screenX[row] = map.width / 2 + (found.x[row] / MAP_STEPS - map.x) * scale);
    const y = (screenY[row] = map.height / 2 + (found.y[row] / MAP_STEPS - map.y) * scale);
    if (x >= 0 && y >= 0 && x < map.width && y < map.height) map.inView.push(row);
  }
}

function stamp({ data, width, height }, rows, radius, opacity, rgbOfRow) {
  const reach = Math.ceil(radius - 0.5);
  const disc = range((2 * reach + 1) ** 2)
    .map((i) => [(i % (2 * reach + 1)) - reach, Math.floor(i / (2 * reach + 1)) - reach])
    .map(([x, y]) => [4 * (y * width + x), opacity * clamp(radius + 0.5 - Math.hypot(x, y), 0, 1)])
    .filter(([, cover]) => cover > 0.05);
  const [offsets, covers] = [Int32Array.from(disc, (dot) => dot[0]), Float32Array.from(disc, (dot) => dot[1])];
  const ratio = pixelRatio();
  for (const row of rows) {
    const x = Math.floor(screenX[row] * ratio);
    const y = Math.floor(screenY[row] * ratio);
    if (x < reach || y < reach || x >= width - reach || y >= height - reach) continue;
    const rgb = rgbOfRow(row);
    for (let i = 0; i < offsets.length; i++) {
      const at = 4 * (y * width + x) + offsets[i];
      for (let part = 0; part < 3; part++) data[at + part] += (rgb[part] - data[at + part]) * covers[i];
    }
  }
}

/** A cluster's label goes on a member, since the middle of a ring or of two islands is empty. */
function centralRow(cluster) {
  if (cluster.central !== undefined) return cluster.central;
  const rows = [...thinned(cluster.rows, 200)];
  const [x, y] = [found.x, found.y].map((axis) => quantile(Int32Array.from(rows, (row) => axis[row]).sort(), 0.5));
  const distance = (row) => Math.hypot(found.x[row] - x, found.y[row] - y);
  return (cluster.central = rows.reduce((best, row) => (distance(row) < distance(best) ? row : best)));
}

/** Label each of `rows` with its cluster, unless that would cover an earlier label. */
function drawLabels(pen, rows, style, { named, lift = 0 }) {
  const placed = [];
  Object.assign(pen, { font: `600 ${rows.length > 40 ? 10 : 12}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle" });
  for (const row of rows) {
    const { number, name } = clusters.get(labels[row]);
    const text = named && name ? `${number} ${name.length > 18 ? `${name.slice(0, 17)}…` : name}` : String(number);
    const [width, height] = [pen.measureText(text).width + 8, rows.length > 40 ? 13 : 18];
    const [x, y] = [screenX[row], screenY[row] - lift];
    if (placed.some((box) => Math.abs(box.x - x) < (box.width + width) / 2 && Math.abs(box.y - y) < height)) continue;
    placed.push({ x, y, width });
    pen.beginPath();
    pen.roundRect(x - width / 2, y - height / 2, width, height, 5);
    Object.assign(pen, { fillStyle: style.backgroundColor, strokeStyle: colourOf(number), globalAlpha: 0.88, lineWidth: 1.2 });
    pen.fill();
    pen.stroke();
    Object.assign(pen, { fillStyle: style.color, globalAlpha: 1 }).fillText(text, x, y + 0.5);
  }
}

async function drawPictures(pen, rows, style) {
  const [version, side] = [map.version, 44];
  const cutouts = await Promise.all(rows.map(cutout));
  if (version !== map.version) return;
  rows.forEach((row, place) => {
    const [sheet, left, top, width, height] = cutouts[place];
    const square = Math.min(width, height);
    const box = [screenX[row] - side / 2, screenY[row] - side / 2, side, side];
    pen.drawImage(sheet, left + (width - square) / 2, top + (height - square) / 2, square, square, ...box);
    Object.assign(pen, { strokeStyle: colourOf(labels[row]), lineWidth: 2 }).strokeRect(...box);
  });
  drawLabels(pen, rows, style, { lift: side / 2 });
  requestMapFrame();
}

function drawDots() {
  const ratio = pixelRatio();
  const style = getComputedStyle(map.canvas);
  const dots = new OffscreenCanvas(map.canvas.width, map.canvas.height);
  const pen = dots.getContext("2d", { willReadFrequently: true });
  Object.assign(pen, { fillStyle: style.backgroundColor }).fillRect(0, 0, dots.width, dots.height);
  const image = pen.getImageData(0, 0, dots.width, dots.height);
  const radius = ratio * clamp((0.2 * mapScale()) / Math.sqrt(rowCount), 0.75, 4);
  const stressed = map.hoveredRows ?? (state.selection.size ? [...state.selection] : map.viewRows);
  const own = (row) => RGB[labels[row] % RGB.length];
  const faint = rgbOf(style.borderColor);
  project();
  stamp(image, map.inView, radius, 0.8, stressed ? () => faint : own);
  if (stressed) stamp(image, stressed, stressed.length < 500 ? Math.max(radius, 2.2 * ratio) : radius, 0.85, own);
  pen.putImageData(image, 0, 0);
  pen.scale(ratio, ratio);
  map.version++;
  if (map.zoom > 1.5 && map.inView.length <= FEW_IN_VIEW) {
    if (facts.pictures) drawPictures(pen, map.inView, style);
    else drawLabels(pen, map.inView, style, { lift: 12 });
  } else {
    const first = stressed?.length ? labels[stressed[0]] : null;
    const ranked = [...clusters.values()].sort((a, b) => (b.number === first) - (a.number === first) || b.rows.length - a.rows.length);
    drawLabels(pen, ranked.map(centralRow), style, { named: true, lift: clusters.size > 40 ? 11 : 0 });
  }
  return dots;
}

function drawMap() {
  map.frame = 0;
  const { canvas } = map;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  if (!width || !height) return;
  if (width !== map.width || height !== map.height) {
    Object.assign(map, { width, height, dots: null });
    Object.assign(canvas, { width: width * pixelRatio(), height: height * pixelRatio() });
  }
  const pen = canvas.getContext("2d");
  pen.setTransform(pixelRatio(), 0, 0, pixelRatio(), 0, 0);
  pen.drawImage((map.dots ??= drawDots()), 0, 0, width, height);
  Object.assign(pen, { strokeStyle: getComputedStyle(canvas).color, lineWidth: 2 }).beginPath();
  if (map.lasso.length) getSelectionOutline(map.lasso).forEach(([x, y]) => pen.lineTo(x, y));
  else if (map.marked !== null) pen.arc(screenX[map.marked], screenY[map.marked], 7, 0, 2 * Math.PI);
  pen.closePath();
  pen.stroke();
}

function requestMapFrame() {
  map.frame ||= requestAnimationFrame(drawMap);
}

function redrawMap(changed = {}) {
  Object.assign(map, changed, { dots: null });
  requestMapFrame();
}

function markOnMap(row) {
  map.marked = row;
  requestMapFrame();
}

/** Attributes that stress a cluster on the map while its element is pointed at or focused. */
function stressing({ rows }) {
  const [on, off] = [rows, null].map((hoveredRows) => () => redrawMap({ hoveredRows }));
  return { onpointerenter: on, onpointerleave: off, onfocus: on, onblur: off };
}

new ResizeObserver(requestMapFrame).observe(map.canvas);
matchMedia("(prefers-color-scheme: dark)").onchange = () => redrawMap();
