// Converting the edits that dpsc 0.2.0 stored, which refer to cluster numbers and anchor rows.

/** Map the numbers that 0.2.0 showed at `level` to the level's own: it renumbered those `taken`. */
function mapLegacyNumbers(level, taken) {
  const { numbers } = found.levels[level] ?? found;
  let spare = largest([...numbers, ...taken]);
  return new Map(numbers.map((number) => [taken.has(number) ? ++spare : number, number]));
}

/**
 * The level of each edit was not stored, so it is read at `level`, where the user last saw it.
 * An edit without effect there is read at the next finer level at which it has one.
 */
function migrateEdits({ edits = [], undone = [] }, level) {
  const legacyEdits = [...edits, ...undone.toReversed()];
  const taken = new Set(edits.filter(({ kind }) => kind === "new").map(({ number }) => number));
  const customNumbers = new Map();
  const levelByName = new Map();
  const migrated = [];

  function convertEdit({ kind, number, text, rows, from, into }, assignment, candidateLevel) {
    const partition = computePartition(candidateLevel, assignment);
    const [source, target] = [from, into].map((row) => partition.clusters.get(partition.labels[row]));
    if (kind === "move") return createMoveSteps(partition, decodeRows(rows), target);
    if (kind === "merge") return source !== target && createMergeSteps(partition, source, target);
    if (kind === "new") {
      customNumbers.set(number, findUnusedNumber(migrated));
      return createClusterSteps(partition, decodeRows(rows), customNumbers.get(number));
    }
    const named = partition.clusters.get(customNumbers.get(number) ?? mapLegacyNumbers(candidateLevel, taken).get(number));
    if (!named) return null;
    // A name that `candidateLevel` hid belongs to another cluster number, so it is not overwritten.
    const namedRows = named.rows.filter((row) => !(levelByName.get(partition.names[row]) > candidateLevel));
    if (text) levelByName.set(text, candidateLevel);
    return [createStep(namedRows, { name: text })];
  }

  for (const legacyEdit of legacyEdits) {
    const assignment = replayEdits(migrated);
    let steps;
    for (let candidateLevel = level; !steps && candidateLevel < found.levels.length; candidateLevel++) {
      steps = convertEdit(legacyEdit, assignment, candidateLevel);
    }
    migrated.push({ message: legacyEdit.message, steps: steps || [] });
  }
  return { edits: migrated.slice(0, edits.length), undone: migrated.slice(edits.length).reverse() };
}
