// What a table's cluster is: its rule, and its telling columns drawn against the other rows.

const BARS = 24;
const CATEGORIES_DRAWN = 4;
const MIN_RULE_SCORE = 0.5;

/** A rule must cover half of its cluster, and halve the error of picking rows at random. */
function isWeakRule({ recall, precision }, cluster) {
  const baseRate = cluster.rows.length / rowCount;
  return Math.min(recall, (precision - baseRate) / (1 - baseRate)) < MIN_RULE_SCORE;
}

function ruleLine(cluster) {
  const rule = columns.length && cluster.rows.length < rowCount && ruleOf(cluster);
  if (!rule) return null;
  const joined = (parts, word) => parts.map((part, place) => [place > 0 && h("i", ` ${word} `), part]);
  const condition = (one) => h("span.condition", h("b", h("bdi", one.column.name)), " ", conditionText(one));
  const branches = rule.branches.map((branch) => joined(branch.map(condition), "and"));
  const [subject, isWeak] = [cluster.members ? "group" : "cluster", isWeakRule(rule, cluster)];
  return h(isWeak ? "span.rule.weak" : "span.rule",
    isWeak && h("strong", `No short rule describes this ${subject}.`),
    branches.map((branch, index) => h("span", index > 0 ? h("i", "or else ") : isWeak && h("i", "The closest: "), branch)),
    h("small", `Holds for ${percent(rule.recall)} of this ${subject}; ${percent(rule.precision)} of the rows that it fits are here.`),
  );
}

function renderMarkerCaption({ inside, outside, foldChange }, hasOthers) {
  const share = ["in ", h("b", percent(inside.share))];
  if (!hasOthers) return h("small", share, " of rows");
  return [
    h("small", outside.share ? [h("b", `${rounded(foldChange)}×`), " the mean elsewhere"] : h("b", "only here")),
    h("small", share, ` here, ${percent(outside.share)} elsewhere`),
  ];
}

/** `sides` are the cluster's rows and, if there are any, the other rows. */
function numberChart(column, sides, caption) {
  const cells = sides.map((rows) => sortedCells(column, rows));
  const ends = cells[0].length ? [quantile(cells[0], 0.1), quantile(cells[0], 0.9)] : column.span;
  const [low, high] = [Math.min(column.span[0], ends[0]), Math.max(column.span[1], ends[1])];
  // Whole numbers get bars of a whole width, or some bars would hold more values than others.
  const step = column.whole ? Math.ceil((high - low + 1) / BARS) : (high - low) / BARS || 1;
  const count = column.whole ? Math.floor((high - low) / step) + 1 : BARS;
  const heights = cells.map((values) => {
    const shares = new Float64Array(count);
    for (const value of values) shares[clamp(Math.floor((value - low) / step), 0, count - 1)] += 1 / values.length;
    return shares;
  });
  const top = Math.max(...heights.map(largest)) || 1;
  const [here, elsewhere] = heights.map((shares) => [...shares].map((share) => 1 - share / top));
  const text = (value) => cellText(column, tidy(column, value, column.span));
  const [median, otherMedian] = cells.map((values) => formatStatistic(column, computeMedian(values)));
  return [
    caption ?? h("small", "median ", h("b", median), otherMedian && `, elsewhere ${otherMedian}`),
    svg("svg", { viewBox: `0 -0.04 ${count} 1.06`, preserveAspectRatio: "none", "aria-hidden": true },
      here.map((y, x) => svg("rect", { x: x + 0.06, y, width: 0.88, height: 1 - y })),
      elsewhere && svg("path", { d: `M0,1${elsewhere.map((y, x) => `V${y}H${x + 1}`).join("")}V1` }),
    ),
    h("small.ends", h("span", text(low)), h("span", text(high))),
  ];
}

function categoryChart(column, sides) {
  const [here, elsewhere] = sides.map((rows) => histogram(column, rows));
  const weight = (bin) => 2 * here[bin] + (elsewhere?.[bin] ?? 0);
  const drawn = range(column.bins).filter(weight).sort((a, b) => weight(b) - weight(a)).slice(0, CATEGORIES_DRAWN);
  return h("span.shares", drawn.map((bin) => [
    h("bdi", { title: column.categories[bin] }, column.categories[bin] ?? h("i", "empty")),
    h("span.pair", bar(here[bin]), elsewhere && bar(elsewhere[bin])),
    h("small", h("b", percent(here[bin])), elsewhere && ` / ${percent(elsewhere[bin])}`),
  ]));
}

function columnCharts(cluster, count) {
  const sides = [cluster.rows, rowsOutside(cluster, allRows)].filter((rows) => rows.length);
  const markers = depthFactors && getMarkerStatistics(cluster);
  const charted = tellingColumns(cluster).slice(0, count).filter((column) => !markers || getMarkerScore(markers.get(column)) > 0);
  const renderChart = (column) => {
    if (column.kind === "category") return categoryChart(binned(column), sides);
    return numberChart(binned(getScaledColumn(column)), sides, markers && renderMarkerCaption(markers.get(column), sides.length > 1));
  };
  return h("span.charts", tinted(cluster.number),
    charted.map((column) => h("span.chart", h("b", { title: column.name }, h("bdi", column.name)), renderChart(column))),
    !charted.length && h("small", "No column is higher here than elsewhere."),
  );
}

const SCALING_NOTE = depthFactors ? " Counts are scaled to the median row total." : "";
const getChartKey = () => (clusters.size > 1 ? "Filled bars are this cluster, and outlines all other rows." : "Bars show all rows.") + SCALING_NOTE;
