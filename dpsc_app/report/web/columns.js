// A table's columns: their cells as text, their bins, and how well each tells a cluster apart.

const columns = facts.table?.columns ?? [];
const depthFactors = facts.table?.depthFactors;
const SAMPLE = 2000;
const HALF_OF_BINS = 30;
const DAY = 86_400_000;
const everyRow = thinned(found.order, 2 * SAMPLE);

function cellText(column, value) {
  if (Number.isNaN(value)) return "";
  if (column.kind === "category") return column.categories[value];
  if (column.kind === "date") return new Date(value).toISOString().slice(0, value % DAY ? 19 : 10).replace("T", " ");
  return String(column.values instanceof Float32Array ? rounded(value, 7) : value);
}

/** Round `value` to about a thousandth of the column's usual range. */
function tidy(column, value, [low, high], minDigits = 3) {
  if (column.kind === "date") return high - low > 20 * DAY ? Math.round(value / DAY) * DAY : Math.round(value);
  const digits = minDigits + Math.max(0, Math.floor(Math.log10(Math.abs(value) / (high - low || 1))));
  return Number.isInteger(value) && Math.abs(value) < 1e4 ? value : rounded(value, digits);
}

function sortedCells(column, rows) {
  const cells = new Float64Array(rows.length).map((_, i) => column.values[rows[i]]).sort();
  return cells.subarray(0, cells.findLastIndex((cell) => !Number.isNaN(cell)) + 1);
}
const quantile = (sorted, share) => sorted[Math.round(share * (sorted.length - 1))];
const computeMedian = (sorted) => (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;

/** Format a median or a cell: exactly in a column of integers, and otherwise to one digit more than `tidy`. */
function formatStatistic(column, value) {
  if (Number.isNaN(value)) return "empty";
  const isExact = column.kind === "category" || (column.kind === "number" && binned(column).whole);
  return cellText(column, isExact ? value : tidy(column, value, binned(column).span, 4));
}

/** Bins of like count and bins of like width, so that a small cluster far out has its own. */
function binEdges(column) {
  const sorted = sortedCells(column, everyRow);
  if (!sorted.length) return { edges: [], span: [0, 1] };
  let span = [quantile(sorted, 0.005), quantile(sorted, 0.995)];
  if (span[0] === span[1]) span = [sorted[0], sorted.at(-1)];
  const distinct = sorted.filter((value, i) => value !== sorted[i - 1]);
  const whole = distinct.every(Number.isInteger);
  if (distinct.length <= 2 * HALF_OF_BINS) return { edges: [...distinct], span, whole };
  const edges = range(HALF_OF_BINS)
    .flatMap((i) => [quantile(sorted, (i + 1) / HALF_OF_BINS), span[0] + (i * (span[1] - span[0])) / HALF_OF_BINS])
    .map((value) => tidy(column, whole ? Math.round(value) : value, span));
  return { edges: [...new Set(edges)].sort((a, b) => a - b), span, whole };
}

/** A number's bin is the first whose edge it does not pass. The last bin holds the gaps. */
function binned(column) {
  if (column.bins) return column;
  if (column.kind !== "category") Object.assign(column, binEdges(column));
  column.bins = (column.edges ? column.edges.length + 1 : column.categories.length) + 1;
  column.knownBins = new Int32Array(rowCount).fill(-1);
  return column;
}

function findBin({ bins, edges, values }, row) {
  const value = values[row];
  if (Number.isNaN(value)) return bins - 1;
  if (!edges) return value;
  let low = 0;
  for (let high = edges.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (value > edges[middle]) low = middle + 1;
    else high = middle;
  }
  return low;
}

function binOf(column, row) {
  const known = column.knownBins[row];
  return known < 0 ? (column.knownBins[row] = findBin(column, row)) : known;
}

/** The share of `rows` in each bin. */
function histogram(column, rows) {
  const shares = new Float64Array(binned(column).bins);
  for (const row of rows) shares[binOf(column, row)]++;
  return shares.map((count) => count / (rows.length || 1));
}

/** How far the cells of `rows` lie from those of all rows. */
function distinctness(column, rows) {
  const overall = (column.overall ??= histogram(column, everyRow));
  const excess = histogram(column, rows).map((share, bin) => share - overall[bin]);
  if (column.kind === "category") return sum(excess.map(Math.abs)) / 2;
  let running = 0;
  return largest(excess.map((share) => Math.abs((running += share))));
}

/** The columns, from the one that most sets a cluster apart. */
function tellingColumns(cluster) {
  if (cluster.telling) return cluster.telling;
  const rows = thinned(cluster.rows, columns.length > 50 ? SAMPLE / 4 : SAMPLE);
  const scored = depthFactors
    ? [...getMarkerStatistics(cluster)].map(([column, statistics]) => [column, getMarkerScore(statistics)])
    : columns.map((column) => [column, distinctness(column, rows)]);
  return (cluster.telling = scored.sort((a, b) => b[1] - a[1]).map(([column]) => column));
}

/** A batch's new group is described as a cluster is, but has `members` in place of a number. */
const holds = (cluster, row) => cluster.members?.has(row) ?? labels[row] === cluster.number;
const rowsOutside = (cluster, rows = everyRow) => rows.filter((row) => !holds(cluster, row));
