// The level, the edits and the selection. Every change goes through a function here.

const STORAGE_KEY = `dpsc-v2-${found.editsKey}`;
const LEGACY_STORAGE_KEY = `dpsc-${found.editsKey}`; // only read, so that an old report still works
const state = { level: fittedLevel, edits: [], undone: [], nameDraft: null, view: null, selection: new Set() };
const changes = new EventTarget();
const announce = (what) => changes.dispatchEvent(new Event(what));
let assignment, partition, labels, clusters;

const titleOf = (cluster) => cluster.name || `Cluster ${cluster.number}`;
/** A confidence refers to the model's own cluster, so a row that has left it has none. */
const formatConfidence = (row, digits) => (labels[row] === found.labels[row] ? (found.confidence[row] / 10000).toFixed(digits) : "");

/** A row under --min-confidence is shown in its nearest cluster, and has none until the user moves it. */
const isUnassigned = (row) => isUnderConfidence(row) && assignment.anchors[row] === row;

function updatePartition() {
  const previous = clusters;
  partition = computePartition(state.level, assignment);
  ({ labels, clusters } = partition);
  // Values cached on a cluster, such as its rule, stay valid while its rows are the same.
  for (const [number, cluster] of clusters) {
    const old = previous?.get(number);
    const isSame = old?.rows.length === cluster.rows.length && old.rows.every((row, index) => row === cluster.rows[index]);
    if (isSame) clusters.set(number, { ...old, ...cluster });
  }
  announce("clusters");
}

function readStorage(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null; // saveState reports a refusal once there are edits to keep
  }
}

function loadState() {
  const stored = readStorage(STORAGE_KEY);
  const record = stored ?? readStorage(LEGACY_STORAGE_KEY) ?? {};
  const storedLevel = found.levels.findIndex(({ count }) => count === record.count);
  const level = storedLevel < 0 ? fittedLevel : storedLevel;
  const { edits, undone } = stored ?? migrateEdits(record, level);
  Object.assign(state, { level, edits, undone });
  assignment = replayEdits(edits);
  updatePartition();
}

function saveState() {
  const { level, edits, undone } = state;
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ count: found.levels[level]?.count, edits, undone }));
  } catch {
    if (edits.length) toast("This browser cannot keep your edits. Export them before you close the page.");
  }
}

function setLevel(level) {
  commitNameDraft();
  state.level = clamp(level, 0, found.levels.length - 1);
  saveState();
  updatePartition();
}

function applyHistory(message) {
  toast(message);
  saveState();
  assignment = replayEdits(state.edits);
  updatePartition();
}

function addEdit(steps, message) {
  state.edits.push({ message, steps });
  state.undone = [];
  applyHistory(message);
}

function transferEdit(source, destination, verb) {
  if (!source.length) return;
  destination.push(source.pop());
  applyHistory(`${verb}: ${destination.at(-1).message}`);
}
const undoEdit = () => commitNameDraft() && transferEdit(state.edits, state.undone, "Undone");
const redoEdit = () => commitNameDraft() && transferEdit(state.undone, state.edits, "Redone");

/** Record the text in a name field. It becomes an edit before any other action takes effect. */
function setNameDraft(number, typed) {
  const name = typed.trim();
  state.nameDraft = name === clusters.get(number)?.name ? null : { number, name };
  announce("draft");
}

/** Return false if a draft was rejected, because another cluster has its name. */
function commitNameDraft() {
  const { number, name } = state.nameDraft ?? {};
  state.nameDraft = null;
  if (!clusters.has(number)) return true;
  const duplicate = name && [...clusters.values()].find((other) => other.ownName === name);
  if (duplicate) {
    toast(`Cluster ${duplicate.number} already has that name. Merge the two, or choose another.`);
    announce("clusters");
    return false;
  }
  const message = name ? `Named cluster ${number} “${name}”` : `Removed the name of cluster ${number}`;
  addEdit([createStep(clusters.get(number).rows, { name })], message);
  return true;
}

function mergeClusters(sourceNumber, targetNumber) {
  commitNameDraft();
  const [source, target] = [clusters.get(sourceNumber), clusters.get(targetNumber)];
  addEdit(createMergeSteps(partition, source, target), `Merged ${titleOf(source)} into ${titleOf(target)}`);
}

function moveRows(rows, targetNumber) {
  commitNameDraft();
  const target = clusters.get(targetNumber);
  addEdit(createMoveSteps(partition, rows, target), `Moved ${counted(rows.length, noun)} to ${titleOf(target)}`);
}

function createCluster(rows, verb = "Moved") {
  commitNameDraft();
  const number = findUnusedNumber(state.edits);
  addEdit(createClusterSteps(partition, rows, number), `${verb} ${counted(rows.length, noun)} to the new cluster ${number}`);
}

const splitCluster = (cluster) => createCluster(smallerHalf(cluster, labels), "Split off");

function select(rows, on = true) {
  for (const row of rows) on ? state.selection.add(row) : state.selection.delete(row);
  announce("selection");
}

function selectOnly(rows) {
  state.selection.clear();
  select(rows);
}

// A mobile browser may discard a hidden page without a pagehide event.
for (const type of ["pagehide", "visibilitychange"]) addEventListener(type, () => state.nameDraft && commitNameDraft());
// Otherwise a second tab of this report would overwrite these edits with its older ones.
addEventListener("storage", (event) => event.key === STORAGE_KEY && loadState());
