// Groups of duplicates, and which member of each is the original.

const getFileName = (row) => ids[row].split("/").at(-1);

/** Of images, the original is the largest, then the one with the shortest name. Of rows, the first. */
function compareOriginality(a, b) {
  if (!facts.pictures) return a - b;
  const pixelCounts = facts.pictures.pixelCounts ?? []; // absent from the results of dpsc 0.2.0
  return pixelCounts[b] - pixelCounts[a] || getFileName(a).length - getFileName(b).length || ids[a].length - ids[b].length || a - b;
}

const duplicateGroups = [...Map.groupBy(allRows.filter((row) => found.duplicateOf[row] >= 0), (row) => found.duplicateOf[row])]
  .map((group) => group.flat().sort(compareOriginality))
  .sort((a, b) => b.length - a.length);
const originalByCopy = new Map(duplicateGroups.flatMap(([original, ...others]) => others.map((row) => [row, original])));
const copies = [...originalByCopy.keys()];

/** Similarities are to a group's first row, which is a copy if another member is the original. */
function describeCopy(row) {
  const similarity = found.similarities[row] || found.similarities[originalByCopy.get(row)];
  return similarity ? `copy, ${similarity / 10}% similar` : "copy";
}

function duplicateView() {
  const isOriginal = (row) => !originalByCopy.has(row);
  const criterion = facts.pictures ? "the largest image, then the shortest name" : "the first row";
  return listView(
    counted(copies.length, "duplicate"),
    `Copies and near-copies, each group after its original: ${criterion}. A group counted once in the fit.`,
    duplicateGroups.flat(),
    {
      note: { title: "role", text: (row) => (isOriginal(row) ? "original" : describeCopy(row)) },
      beginsLine: isOriginal,
      order: h("button", { onclick: () => selectOnly(copies) }, "Select the copies"),
    },
  );
}
