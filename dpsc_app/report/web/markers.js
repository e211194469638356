// Markers in a table of counts. All statistics are of counts scaled to the median row total.

const VARIANCE_FLOOR = 0.1; // keeps a rare column with a tiny variance from ranking first
const MOMENT_COUNT = 4;

/** Return `column` with scaled values if it holds counts, and otherwise unchanged. */
function getScaledColumn(column) {
  if (!depthFactors || column.kind !== "number") return column;
  column.scaled ??= {
    name: column.name,
    kind: column.kind,
    values: Float32Array.from(depthFactors, (factor, row) => factor * column.values[row]),
  };
  return column.scaled;
}

function scaleCells(rows, counts) {
  const values = Float64Array.from(rows, (row, index) => depthFactors[row] * counts[index] || 0);
  return { rows, values, logs: values.map(Math.log1p) };
}

function getNonzeroCells(column) {
  if (column.nonzeroCells) return column.nonzeroCells;
  const rows = allRows.filter((row) => column.values[row] > 0);
  return (column.nonzeroCells = scaleCells(rows, Float64Array.from(rows, (row) => column.values[row])));
}

/** Compare each group with all other rows in one column. `groupIndices` has each row's group. */
function compareGroups({ rows, values, logs }, groupIndices, groupSizes) {
  const sums = groupSizes.map(() => new Float64Array(MOMENT_COUNT));
  for (let index = 0; index < rows.length; index++) {
    const groupSums = sums[groupIndices[rows[index]]];
    groupSums[0] += values[index] > 0;
    groupSums[1] += values[index];
    groupSums[2] += logs[index];
    groupSums[3] += logs[index] ** 2;
  }
  const totals = range(MOMENT_COUNT).map((moment) => sum(sums.map((groupSums) => groupSums[moment])));
  const summarize = ([nonzero, total, logTotal, logSquares], size) => ({
    share: nonzero / size,
    mean: total / size,
    logMean: logTotal / size || 0,
    logVariance: logSquares / size - (logTotal / size) ** 2 || 0,
  });
  return groupSizes.map((size, group) => {
    const inside = summarize(sums[group], size);
    const outside = summarize(totals.map((total, moment) => total - sums[group][moment]), rowCount - size);
    const score = (inside.logMean - outside.logMean) / Math.sqrt(inside.logVariance + outside.logVariance + VARIANCE_FLOOR);
    return { inside, outside, score, foldChange: inside.mean / outside.mean };
  });
}

/** Return a map from each of the page's columns to its statistics for `cluster`. */
function getMarkerStatistics(cluster) {
  if (cluster.markerStatistics) return cluster.markerStatistics;
  const groupIndices = new Uint8Array(rowCount).fill(1);
  for (const row of cluster.rows) groupIndices[row] = 0;
  const sizes = [cluster.rows.length, rowCount - cluster.rows.length];
  const entries = columns.map((column) => [column, compareGroups(getNonzeroCells(column), groupIndices, sizes)[0]]);
  return (cluster.markerStatistics = new Map(entries));
}

/** A marker is high by both its mean and its mean logarithm, so other columns score 0 at most. */
const getMarkerScore = ({ score, foldChange }) => (foldChange <= 1 ? Math.min(score, 0) : score);

/** Yield the name and the non-zero cells of every column, including those that only the export holds. */
function* iterateCountColumns() {
  for (const column of columns) yield [column.name, getNonzeroCells(column)];
  const { names = [], offsets, rows, values } = facts.table.sparseColumns ?? {};
  for (const [index, name] of names.entries()) {
    const bounds = [offsets[index], offsets[index + 1]];
    yield [name, scaleCells(rows.subarray(...bounds), values.subarray(...bounds))];
  }
}

/** Return each cluster with the statistics of every column, best marker first. */
function computeMarkerTable() {
  const table = [...clusters.values()].map((cluster) => ({ cluster, markers: [] }));
  const groupIndices = new Int32Array(rowCount);
  table.forEach(({ cluster }, group) => cluster.rows.forEach((row) => (groupIndices[row] = group)));
  const sizes = table.map(({ cluster }) => cluster.rows.length);
  for (const [name, cells] of iterateCountColumns()) {
    compareGroups(cells, groupIndices, sizes).forEach((statistics, group) => table[group].markers.push({ name, ...statistics }));
  }
  for (const { markers } of table) markers.sort((a, b) => getMarkerScore(b) - getMarkerScore(a));
  return table;
}
