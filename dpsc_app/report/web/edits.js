// The user's edits. Each stores the rows that were on screen, so it means the same at every level.
//
// An edit is a `message` and a list of `steps`. A step has `rows` and one of:
//   anchor  the rows join the cluster of this row, at every level
//   number  the rows form a custom cluster, which the hierarchy neither splits nor joins
//   name    the rows take this name

const BITMAP_PREFIX = "#";

/** Encode a row set as base-36 gaps or, if that is shorter, as a bitmap: localStorage is small. */
function encodeRows(rows) {
  const sorted = Int32Array.from(rows).sort();
  const gaps = Array.from(sorted, (row, index) => (row - (sorted[index - 1] ?? 0)).toString(36)).join();
  if (gaps.length <= rowCount / 6) return gaps;
  const bitmap = new Uint8Array(Math.ceil(rowCount / 8));
  for (const row of rows) bitmap[row >> 3] |= 1 << (row & 7);
  return BITMAP_PREFIX + btoa(String.fromCharCode(...bitmap));
}

function decodeRows(text) {
  if (text.startsWith(BITMAP_PREFIX)) {
    const bitmap = decodeBase64(text.slice(1));
    return allRows.filter((row) => bitmap[row >> 3] & (1 << (row & 7)));
  }
  let row = 0;
  return text ? text.split(",").map((gap) => (row += parseInt(gap, 36))) : [];
}

const createStep = (rows, change) => ({ rows: encodeRows(rows), ...change });

/**
 * Return the result of `edits`, which is independent of the level. For each row, `names` has its
 * name, and `anchors` has the row whose cut it follows, or `~number` in a custom cluster.
 */
function replayEdits(edits) {
  const anchors = allRows.slice();
  const names = Array.from(found.labels, (number) => found.names[number] ?? "");
  for (const { rows, anchor, number, name } of edits.flatMap(({ steps }) => steps)) {
    const [values, value] = name !== undefined ? [names, name] : [anchors, anchor === undefined ? ~number : anchors[anchor]];
    for (const row of decodeRows(rows)) values[row] = value;
  }
  return { anchors, names };
}

/** Return a member of `cluster`, preferring one that keeps its number at every finer level. */
const findAnchor = ({ anchors }, { number, rows }) => rows.find((row) => finestCut[anchors[row]] === number) ?? rows[0];

/** Return the names that only `rows` have. */
function findExclusiveNames({ names }, rows) {
  const covered = new Set(rows);
  const exclusive = new Set(rows.map((row) => names[row]));
  names.forEach((name, row) => covered.has(row) || exclusive.delete(name));
  exclusive.delete("");
  return exclusive;
}

/** Give `rows` their destination's `name`. If that is empty, a name that would be lost is kept. */
function createDestinationNameStep(partition, rows, name) {
  const kept = name ? new Set() : findExclusiveNames(partition, rows);
  return createStep(rows.filter((row) => !kept.has(partition.names[row])), { name });
}

function createMoveSteps(partition, rows, target) {
  const anchor = findAnchor(partition, target);
  const incoming = rows.filter((row) => partition.labels[row] !== target.number || isUnderConfidence(row));
  return [createStep(incoming, { anchor }), createDestinationNameStep(partition, incoming, partition.names[anchor])];
}

function createMergeSteps(partition, source, target) {
  const anchor = findAnchor(partition, target);
  const rows = source.rows.concat(target.rows);
  const exclusive = [...findExclusiveNames(partition, source.rows)];
  const nameStep = !target.ownName && exclusive.length === 1
    ? createStep(rows, { name: exclusive[0] })
    : createDestinationNameStep(partition, source.rows, partition.names[anchor]);
  return [createStep(rows, { anchor }), nameStep];
}

const createClusterSteps = (partition, rows, number) => [createStep(rows, { number }), createDestinationNameStep(partition, rows, "")];

/** Return a cluster number that no level and none of `edits` uses. */
function findUnusedNumber(edits) {
  const custom = edits.flatMap(({ steps }) => steps.map((step) => step.number ?? 0));
  return largest([found.numbers, found.levels.map(({ numbers }) => numbers), custom].flat(2)) + 1;
}
