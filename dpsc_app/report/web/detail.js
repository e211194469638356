// One row at large, with its nearest neighbours.

function neighbourTiles(near) {
  const tile = (other) =>
    h("div.tile",
      h("button.open", { title: ids[other], onclick: () => openDetail(other, near) }, picture(other)),
      h("small", chip(labels[other])),
    );
  return h("div.tiles.near", near.map(tile));
}

/** The row's cells, with those of its neighbours beside them. */
function neighbourTable(row, near) {
  const cluster = clusters.get(labels[row]);
  const rows = [row, ...near];
  const title = (other) => h("th", h("button.open", { onclick: () => openDetail(other, near) }, h("bdi", formatId(other))));
  const line = (name, cell) => h("tr", h("th", { scope: "row" }, h("bdi", name)), rows.map((other) => h("td", cell(other))));
  let ordered = columns.length > COLUMNS_LISTED ? tellingColumns(cluster) : columns;
  if (isOutlier(row)) ordered = rankDeviations(row).map(({ column }) => column);
  return h("div.scroller",
    h("table.cells.beside",
      h("thead", h("tr", h("td"), h("th", h("bdi", formatId(row))), near.map(title))),
      h("tbody",
        line("cluster", (other) => chip(labels[other])),
        ordered.map((column) => line(column.name, (other) => cellText(column, column.values[other]))),
      ),
    ),
  );
}

/** Show `row`; the arrow keys step through the rows `listed` with it. */
function openDetail(row, listed = [row]) {
  const place = listed.indexOf(row);
  const step = (by) => place + by in listed && openDetail(listed[place + by], listed);
  const stepper = (label, name, by) =>
    listed.length > 1 && createStepButton(label, { label: name, isEnabled: place + by in listed }, () => step(by));
  const visit = () => {
    dialog.close();
    showCluster(labels[row]);
  };
  const original = originalByCopy.get(row);
  const confidence = formatConfidence(row, 2);
  const near = neighboursOf(row);
  const dialog = openDialog(
    h("bdi", formatId(row)),
    facts.pictures && h("div.large", picture(row)),
    texts && h("p.full-text", { dir: "auto" }, texts[row]),
    h("div.line",
      h("button", { onclick: visit, title: "Open its cluster" }, chip(labels[row])),
      confidence && h("span.tag", `confidence ${confidence}`),
      found.hasOutlierScores && h("span.tag", `outlier score ${outlierScoreOf(row).toFixed(1)}`),
      original !== undefined && h("span.tag", "copy of ", h("bdi", formatId(original))),
      h("button", { onclick: () => pickAndMove([row]) }, "Move to…"),
      h("span.pager", stepper("‹", "Previous", -1), stepper("›", "Next", 1)),
    ),
    columnsExplainOutliers && isOutlier(row) && h("div.notice", "Most unusual in", renderReasons(row)),
    (facts.pictures || texts) && [h("h3", "Nearest neighbours"), texts ? renderNeighbourTexts(near) : neighbourTiles(near)],
    !facts.pictures && (!texts || columns.length > 0) && [h("h3", "Its cells, beside those of its nearest neighbours"), neighbourTable(row, near)],
  );
  dialog.onkeydown = ({ key }) => {
    if (key === "ArrowLeft" || key === "ArrowRight") step(key === "ArrowLeft" ? -1 : 1);
  };
}
