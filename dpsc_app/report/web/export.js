// Taking the result away: labels.csv, a few typical members of each cluster, and markers.csv.

const FORMULA = new RegExp(found.formula);
const NEEDS_QUOTES = new RegExp(found.needsQuotes);
const MOST_TYPICAL_FILES = 60_000; // a plain ZIP archive counts its files in 16 bits

function csvCell(value) {
  const text = FORMULA.test(value) && typeof value === "string" ? `'${value}` : String(value);
  return NEEDS_QUOTES.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
const csvLine = (cells) => `${cells.map(csvCell).join()}\n`;

/** Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark. */
const markUtf8 = (text) => (/\P{ASCII}/u.test(text) ? `\ufeff${text}` : text);

function download(name, content) {
  const href = URL.createObjectURL(content instanceof Blob ? content : new Blob([markUtf8(content)], { type: "text/csv" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function labelsCsv() {
  const names = new Map([...clusters].map(([number, { name }]) => [number, csvCell(name)]));
  const lines = ids.map((id, row) => {
    const [number, name] = isUnassigned(row) ? ["", ""] : [labels[row], names.get(labels[row])];
    return `${csvCell(id)},${number},${formatConfidence(row, 4)},${name}\n`;
  });
  for (const { position, id } of facts.skipped) lines.splice(position, 0, csvLine([id, "", "", ""]));
  return `id,cluster,confidence,name\n${lines.join("")}`;
}

const typicalRows = (count) => [...clusters.values()].flatMap(({ rows }) => rows.filter((row) => !isUnassigned(row)).slice(0, count));

function typicalCsv(rows) {
  const cell = (column, row) => {
    const text = cellText(column, column.values[row]);
    return column.kind === "number" && text ? Number(text) : text;
  };
  const lines = rows.map((row) => [
    ...[ids[row], labels[row], "", clusters.get(labels[row]).name],
    ...(texts ? [texts[row]] : []),
    ...columns.map((column) => cell(column, row)),
  ]);
  const names = present([facts.texts, columns]).map(({ name }) => name);
  return [["id", "cluster", "label", "name", ...names], ...lines].map(csvLine).join("");
}

async function typicalZip(rows) {
  const safe = (text) => [...text.normalize("NFC").replace(/[^\p{L}\p{M}\p{N}_-]+/gu, "_")].slice(-60).join("");
  const files = [["typical.csv", new TextEncoder().encode(markUtf8(typicalCsv(rows)))]];
  for (const [line, row] of rows.entries()) {
    const { number, name } = clusters.get(labels[row]);
    const path = `${number}${name && `-${safe(name)}`}/${line + 1}-${safe(ids[row].replace(/\.\w+$/, ""))}.png`;
    const canvas = await paint(h("canvas"), row);
    files.push([path, decodeBase64(canvas.toDataURL().split(",")[1])]);
  }
  return zip(files);
}

function createMarkersCsv() {
  const formatNumber = (value) => (value === Infinity ? "inf" : Number.isNaN(value) ? "" : rounded(value, 5));
  const lines = computeMarkerTable().flatMap(({ cluster, markers }) =>
    markers.map(({ name, score, foldChange, inside, outside }) => {
      const statistics = [score, foldChange, inside.share, outside.share, inside.mean, outside.mean];
      return csvLine([cluster.number, cluster.name, name, ...statistics.map(formatNumber)]);
    }),
  );
  return `cluster,name,column,score,fold_change,share,share_elsewhere,mean,mean_elsewhere\n${lines.join("")}`;
}

function renderMarkerExport() {
  const { width, sparseColumns } = facts.table;
  const columnCount = columns.length + (sparseColumns?.names.length ?? 0);
  const scope = columnCount < width ? `the ${whole(columnCount)} most telling of` : "all";
  return h("section.offer",
    h("h3", "Markers"),
    h("p", `Each cluster's fold change and share of rows, for ${scope} ${counted(width, "column")}.`),
    h("button", { onclick: () => download("markers.csv", createMarkersCsv()) }, "Save markers.csv"),
  );
}

function openExport() {
  const count = h("input", { type: "number", min: 1, max: 100, value: 5, id: "typical-count" });
  const chosen = () => typicalRows(clamp(Math.round(count.valueAsNumber) || 5, 1, 100));
  const saveZip = async () => download("typical.zip", await typicalZip(chosen().slice(0, MOST_TYPICAL_FILES)));
  openDialog(
    "Export",
    h("section.offer",
      h("h3", "The clusters as they are now"),
      h("p", `The cluster and its name for each of ${counted(rowCount, noun)}, with your edits. To make a model of them:`),
      h("code", "dpsc cluster INPUT --known labels.csv -o NEW"),
      h("button.primary", { autofocus: true, onclick: () => download("labels.csv", labelsCsv()) }, "Save labels.csv"),
    ),
    h("section.offer",
      h("h3", "Typical members, for someone to label"),
      h("p", "Once its label column is filled in, --known takes typical.csv too."),
      h("div.line",
        h("label", count, " of each cluster"),
        h("button", { onclick: () => download("typical.csv", typicalCsv(chosen())) }, "Save typical.csv"),
        facts.pictures && h("button", { onclick: saveZip }, "Save with pictures"),
      ),
    ),
    depthFactors && renderMarkerExport(),
  );
}
