// Why a table's row is an outlier: the columns in which it deviates most from its cluster.

const MIN_REFERENCE_ROWS = 10;
const MAX_REFERENCE_ROWS = 500;
const MIN_DEVIATION = 2; // in standard deviations
const MAX_REASONS = 3;
const NORMAL_INTERDECILE_RANGE = 2.563;

const columnsExplainOutliers = columns.length > 0 && !texts; // beside texts, columns only describe
const isOutlier = (row) => outlierScoreOf(row) > found.unusual;

/** Return the typical value of `column` in `rows`, and a function that scores a value's deviation. */
function fitBaseline(column, rows) {
  const sorted = sortedCells(column, rows);
  // The z-score whose Gaussian density falls as low as the value's frequency.
  const scoreRarity = (value) => {
    const count = Number.isNaN(value) ? rows.length - sorted.length : sorted.filter((other) => other === value).length;
    return Math.sqrt(2 * Math.log((rows.length + 1) / (count + 1)));
  };
  if (!sorted.length) return { typical: NaN, scoreValue: scoreRarity };
  if (column.kind === "category") {
    const shares = histogram(column, rows).subarray(0, -1);
    return { typical: shares.indexOf(largest(shares)), scoreValue: scoreRarity };
  }
  const median = computeMedian(sorted);
  const spread =
    (quantile(sorted, 0.9) - quantile(sorted, 0.1)) / NORMAL_INTERDECILE_RANGE ||
    Math.sqrt(sum(sorted.map((value) => (value - median) ** 2)) / sorted.length);
  const scale = depthFactors ? Math.max(spread, Math.sqrt(median + 1)) : spread; // at least Poisson noise
  const scoreValue = (value) => (scale && !Number.isNaN(value) ? Math.abs(value - median) / scale : scoreRarity(value));
  return { typical: median, scoreValue };
}

/** Baselines leave out outliers. A cluster with too few other rows is compared with the whole page. */
function getBaselines(cluster) {
  if (cluster.baselines) return cluster.baselines;
  const [own, all] = [cluster.rows, everyRow].map((rows) => rows.filter((row) => !isOutlier(row)));
  const reference = thinned(own.length >= MIN_REFERENCE_ROWS ? own : all, MAX_REFERENCE_ROWS);
  return (cluster.baselines = columns.map((column) => fitBaseline(getScaledColumn(column), reference)));
}

/** Return every column with the row's value and the typical one, most deviant first. */
function rankDeviations(row) {
  const deviations = getBaselines(clusters.get(labels[row])).map(({ typical, scoreValue }, index) => {
    const value = getScaledColumn(columns[index]).values[row];
    return { column: columns[index], value, typical, deviation: scoreValue(value) };
  });
  return deviations.sort((a, b) => b.deviation - a.deviation);
}

function renderReasons(row) {
  const reasons = rankDeviations(row).filter(({ deviation }) => deviation >= MIN_DEVIATION).slice(0, MAX_REASONS);
  const renderReason = ({ column, value, typical }) => {
    const [own, usual] = [value, typical].map((cell) => h("bdi", formatStatistic(getScaledColumn(column), cell)));
    return h("span.reason", h("b", h("bdi", column.name)), " ", own, h("small", " (usually ", usual, ")"));
  };
  return h("span.reasons", reasons.length ? reasons.map(renderReason) : h("small", "no single column"));
}
