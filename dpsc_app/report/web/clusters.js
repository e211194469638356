// The clusters at a level of the hierarchy, with the result of the user's edits applied.

const LEAST_SPLIT_SHARE = 0.1;
const fittedLevel = found.levels.findIndex((level) => level.count === found.numbers.length);
const finestCut = computeCut(found.levels.length - 1);

/** Return each row's cluster number at `level`, before any edit. A batch has only the level -1. */
function computeCut(level) {
  if (level < 0) return found.labels;
  const { count, numbers } = found.levels[level];
  const cut = new Int32Array(rowCount);
  for (let index = 0, clusterIndex = -1; index < rowCount; index++) {
    if (found.apartFrom[index] <= count) clusterIndex++;
    cut[found.order[index]] = numbers[clusterIndex];
  }
  return cut;
}

/** Join the distinct names of `rows`, most frequent first, so that no name is hidden or extended. */
function joinNames(rows, names) {
  const counts = new Map();
  for (const row of rows) counts.set(names[row], (counts.get(names[row]) ?? 0) + 1);
  const hasUnnamed = counts.delete("");
  const sorted = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a));
  return (hasUnnamed && sorted.length ? [...sorted, "unnamed"] : sorted).join(" + ");
}

/** `--known` joins clusters of one name, so all but one get their number as a suffix. The user's, then the largest, wins. */
function disambiguateNames(clusters) {
  const named = [...clusters.values()].filter(({ name }) => name).sort((a, b) => !a.ownName - !b.ownName || b.rows.length - a.rows.length);
  const owners = new Map(named.toReversed().map((cluster) => [cluster.name, cluster]));
  for (const cluster of named) {
    while ((owners.get(cluster.name) ?? cluster) !== cluster) cluster.name += ` (${cluster.number})`;
    owners.set(cluster.name, cluster);
  }
}

/** Return each row's cluster number, and by number each cluster, with its most typical row first. */
function computePartition(level, { anchors, names }) {
  const cut = computeCut(level);
  const labels = anchors.map((anchor) => (anchor < 0 ? ~anchor : cut[anchor]));
  const edited = new Set();
  const members = [];
  for (const row of found.byTypicality) {
    (members[labels[row]] ??= []).push(row);
    if (labels[row] !== cut[row]) edited.add(labels[row]).add(cut[row]);
  }
  const { numbers, stability, keywordNames = [] } = found.levels[level] ?? found;
  const stabilities = new Map(numbers.map((number, index) => [number, stability[index]]));
  const defaultNames = new Map(numbers.map((number, index) => [number, keywordNames[index]]));
  const clusters = new Map();
  members.forEach((rows, number) => {
    const ownName = joinNames(rows, names);
    const name = ownName || (defaultNames.get(number) ?? "");
    clusters.set(number, { number, name, ownName, rows, edited: edited.has(number), stability: stabilities.get(number) ?? null });
  });
  disambiguateNames(clusters);
  return { labels, clusters, anchors, names };
}

/** The smaller side of the hierarchy's first cut through a cluster that is more than a sliver. */
function smallerHalf({ number, rows }, labels) {
  const inOrder = [];
  const least = Math.max(1, Math.floor(LEAST_SPLIT_SHARE * rows.length));
  let [cut, soonest, since] = [0, Infinity, Infinity];
  found.order.forEach((row, place) => {
    since = Math.min(since, found.apartFrom[place]);
    if (labels[row] !== number) return;
    const before = inOrder.push(row) - 1;
    if (before >= least && rows.length - before >= least && since < soonest) [cut, soonest] = [before, since];
    since = Infinity;
  });
  return cut < rows.length / 2 ? inOrder.slice(0, cut) : inOrder.slice(cut);
}

/** How many links lead from `rows` into each cluster. */
function linksFrom(rows, labels) {
  const links = new Map();
  for (const row of thinned(rows, 3000)) {
    for (const other of neighboursOf(row)) links.set(labels[other], (links.get(labels[other]) ?? 0) + 1);
  }
  return links;
}
