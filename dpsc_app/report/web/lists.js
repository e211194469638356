// Views of rows from any cluster: outliers and the selection; and skipped files.

const NEXT_MOST_UNUSUAL = 24;
const byOutlierScore = found.hasOutlierScores ? [...allRows].sort((a, b) => found.outlierScores[b] - found.outlierScores[a]) : [];
const outliers = byOutlierScore.filter(isOutlier);
const OUTLIER_LIST_OPTIONS = {
  mixed: true,
  note: { title: "outlier score", text: (row) => `score ${outlierScoreOf(row).toFixed(1)}` },
  showsReasons: columnsExplainOutliers,
};

const listView = (title, note, rows, options, ...more) => ({
  rows,
  content: [heading(title), h("p.note", note), more, memberList(rows, { mixed: true, ...options })],
});

function outlierView() {
  const note = outliers.length
    ? `Far from their nearest ${found.batch ? "fitted " : ""}${noun}s, with a score over ${found.unusual}. The farthest come first.`
    : `No score is over ${found.unusual}. These are the most unusual ${noun}s.`;
  const rows = outliers.length ? outliers : byOutlierScore.slice(0, NEXT_MOST_UNUSUAL);
  return listView(counted(outliers.length, "outlier"), note + SCALING_NOTE, rows, OUTLIER_LIST_OPTIONS);
}

/** The rows that were selected when the view opened, so that releasing one does not hide it. */
let rowsOnShow = [];
function showSelection() {
  rowsOnShow = [...found.byTypicality].filter((row) => state.selection.has(row));
  show({ name: "selected" }, state.view.name !== "selected");
}
const selectedView = () =>
  listView(`${counted(rowsOnShow.length, noun)} picked`, "Untick any that do not belong, then move the rest.", rowsOnShow);

function unassignedView() {
  const rows = [...allRows.filter(isUnassigned)];
  const note = "Their confidence is under --min-confidence. Each is shown in its nearest cluster, and exported with none until you move it.";
  return listView(counted(rows.length, `unassigned ${noun}`), note, rows);
}

function skippedView() {
  const { part, pager } = paged(facts.skipped, LINES_A_PAGE);
  const line = ({ id, reason }) => h("tr", h("th", { scope: "row" }, h("bdi", id)), h("td", reason));
  return {
    content: [
      heading(counted(facts.skipped.length, texts ? "empty text" : "skipped file")),
      h("p.note", `${texts ? "" : "These could not be read. "}They have a line with no cluster in labels.csv.`),
      h("section.members", h("div.scroller", h("table.cells", h("tbody", part.map(line)))), h("div.line", pager("below"))),
    ],
  };
}
