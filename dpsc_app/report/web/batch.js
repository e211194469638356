// A new batch against the rows that the model was fitted to.

const NOTABLE_ERRORS = 3;
const newGroups = (found.batch?.groups ?? []).map(({ rows, fitted }) => ({ rows: [...rows], members: new Set(rows), fitted }));
const groupSize = ({ rows, fitted }) => `${counted(rows.length, `new ${noun}`)}, where the fit had ${fitted ? whole(fitted) : "none"}`;

/** Return the number of a custom cluster that lies mostly within `group`, if there is one. */
function findAdoptedCluster({ rows, members }) {
  const numbers = new Set(rows.filter((row) => partition.anchors[row] < 0).map((row) => labels[row]));
  return [...numbers].find((number) => {
    const clusterRows = clusters.get(number).rows;
    return 2 * clusterRows.filter((row) => members.has(row)).length > clusterRows.length;
  });
}

/** Make a cluster of the group's selected rows or, if none is selected, of all its rows. */
function adoptGroup(group) {
  const selected = group.rows.filter((row) => state.selection.has(row));
  const rows = selected.length ? selected : group.rows;
  select(rows, false);
  createCluster(rows);
  showCluster(labels[rows[0]]);
}

function groupCard(group, place) {
  const adopted = findAdoptedCluster(group);
  return h("article.card", stressing(group),
    h("div.line", h("b", `New group ${place + 1}`), adopted !== undefined && [h("span.quiet", "is now"), chip(adopted)]),
    h("button.body", { onclick: () => show({ name: "group", place }), "aria-label": `Open new group ${place + 1}` },
      h("small", groupSize(group)),
      glimpse(group),
    ),
  );
}

function groupView({ place }) {
  const group = newGroups[place];
  if (!group) return overview();
  const adopted = findAdoptedCluster(group);
  const order = adopted === undefined
    ? h("button.primary", { onclick: () => adoptGroup(group) }, "Make it a cluster")
    : h("button", { onclick: () => showCluster(adopted) }, "Open its cluster ", chip(adopted));
  const hint = adopted === undefined ? ` If you select some, only those ${noun}s form the cluster.` : "";
  return listView(`New group ${place + 1}`, `${groupSize(group)}.${hint}`, group.rows, { order, cluster: group });
}

/** Return the counts of each cluster by number, with the edits applied. They include rows that the page omits. */
function countBatchRows() {
  const { fitted, sizes, unlike } = found.batch;
  const counts = new Map(found.numbers.map((number, index) => [number, { fitted: fitted[index], size: sizes[index], unlike: unlike[index] }]));
  for (const number of clusters.keys()) counts.set(number, counts.get(number) ?? { fitted: 0, size: 0, unlike: 0 });
  for (const row of allRows.filter((row) => labels[row] !== found.labels[row])) {
    for (const [number, change] of [[found.labels[row], -1], [labels[row], 1]]) {
      counts.get(number).size += change;
      if (isOutlier(row)) counts.get(number).unlike += change;
    }
  }
  return counts;
}

function batchView() {
  const counts = [...countBatchRows()];
  const [fittedTotal, total, strangers] = ["fitted", "sizes", "unlike"].map((field) => sum(found.batch[field]));
  const top = largest(counts.flatMap(([, { fitted, size }]) => [fitted / fittedTotal, size / total]));
  const line = ([number, { fitted, size, unlike }]) => {
    const [before, now] = [fitted / fittedTotal, size / total];
    const pooled = (fitted + size) / (fittedTotal + total);
    const error = Math.sqrt(pooled * (1 - pooled) * (1 / fittedTotal + 1 / total));
    const notable = Math.abs(now - before) > NOTABLE_ERRORS * error;
    return h("tr", tinted(number),
      h("th", { scope: "row" }, h("button.open", { onclick: () => showCluster(number), disabled: !clusters.has(number) }, chip(number))),
      h("td.wide", h("span.pair", bar(now / top), bar(before / top))),
      h("td.number", whole(size)),
      h("td.number", h("b", percent(now))),
      h("td.number.quiet", percent(before)),
      h("td", notable && h("span.tag.warning", now > before ? "▲ more" : "▼ fewer")),
      h("td.number", unlike > 0 && whole(unlike)),
    );
  };
  const titles = [h("th", "cluster"), h("td"), ["size", "now", "fitted", "change", "unlike it"].map((title) => h("th.number", title))];
  const strange = [...newGroups.flatMap(({ rows }) => rows), ...outliers];
  return {
    rows: strange.length ? strange : null,
    content: [
      heading(`${counted(total, `new ${noun}`)} against ${whole(fittedTotal)} fitted`),
      leftOut(),
      h("p.notice",
        h("b", `${counted(newGroups.length, "group")} that the fit hardly had`),
        newGroups.length ? ". Each may be a new kind, and is counted under its nearest clusters until you make it one." : ".",
      ),
      found.batch.copyCount > 0 && h("p.notice", h("b", `${counted(found.batch.copyCount, noun)} copied from the fit`), ". details.csv lists them."),
      newGroups.length > 0 && cardGrid(newGroups.map(groupCard)),
      found.hasOutlierScores && h("p.notice",
        h("b", `${counted(strangers, noun)} (${percent(strangers / total)}) unlike any cluster`),
        `, against ${percent(found.batch.fittedUnlike)} in the fit. `,
        strangers > 0 && "They are listed below.",
      ),
      h("p.note", "Filled bars are this batch, and outlines the fit. A change is marked if chance would hardly explain it."),
      h("div.scroller", h("table.cells", { id: "shares" }, h("thead", h("tr", titles)), h("tbody", counts.map(line)))),
      outliers.length > 0 && [h("h3", "Unlike any cluster"), memberList(outliers, OUTLIER_LIST_OPTIONS)],
    ],
  };
}
