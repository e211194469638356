// A list of rows, a page at a time: pictures in a grid, or cells in a table.

const TILES_A_PAGE = 120;
const TILES_AT_ONCE = 24;
const LINES_A_PAGE = 50;
const COLUMNS_LISTED = 30;
let lastTicked = null;

function tickBox(row, listed) {
  const box = h("input", {
    type: "checkbox",
    tabindex: -1,
    checked: state.selection.has(row),
    "aria-label": `Select ${ids[row]}`,
    "data-row": row,
    onclick: (event) => tick(row, listed, event.shiftKey),
  });
  return h("label.tick", box);
}

/** Select or release a row, and with `stretch` all from the last one ticked. */
function tick(row, listed, stretch) {
  const ends = [listed.indexOf(row), listed.indexOf(lastTicked)].sort((a, b) => a - b);
  select(stretch && ends[0] >= 0 ? listed.slice(ends[0], ends[1] + 1) : [row], !state.selection.has(row));
  lastTicked = row;
}

function opener(row, listed, isFirst, ...content) {
  return h("button.open", {
    tabindex: isFirst ? 0 : -1,
    title: ids[row],
    "data-key": `row-${row}`,
    onclick: (event) =>
      event.shiftKey || event.ctrlKey || event.metaKey ? tick(row, listed, event.shiftKey) : openDetail(row, listed),
    onkeydown: (event) => {
      if (event.key !== " ") return;
      event.preventDefault();
      tick(row, listed, event.shiftKey);
    },
    onkeyup: (event) => event.key === " " && event.preventDefault(),
    onfocus: ({ target }) => getListItems().forEach((item) => (item.tabIndex = item === target ? 0 : -1)),
    onpointerenter: () => markOnMap(row),
    onpointerleave: () => markOnMap(null),
  }, content);
}

/** The list is one stop for the Tab key, and the arrow keys move within it. */
function moveFocus(event) {
  const buttons = [...event.currentTarget.querySelectorAll(".open")];
  const at = buttons.indexOf(event.target);
  const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
  if (at < 0 || !step) return;
  const left = (button) => button.getBoundingClientRect().left;
  const ahead = step > 0 ? buttons.slice(at + 1) : buttons.slice(0, at).reverse();
  const vertical = event.key === "ArrowUp" || event.key === "ArrowDown";
  const next = ahead.find((button) => !vertical || Math.abs(left(button) - left(event.target)) < 2);
  if (!next) return;
  event.preventDefault();
  next.focus();
}

function tileGrid(part, rows, { mixed, note, beginsLine }) {
  const tile = (row, place) =>
    h(beginsLine?.(row) ? "div.tile.first" : "div.tile",
      opener(row, rows, !place, picture(row, place < TILES_AT_ONCE)),
      tickBox(row, rows),
      h("small", mixed && badge(labels[row]), note?.text(row)),
      h("bdi.caption", idsAreRowNumbers ? formatId(row) : getFileName(row)),
    );
  return h("div.tiles", { onkeydown: moveFocus }, part.map(tile));
}

function cellTable(part, rows, { mixed, note, beginsLine, cluster, showsReasons, query }) {
  const wide = columns.length > COLUMNS_LISTED;
  const shown = (wide && cluster ? tellingColumns(cluster) : columns).slice(0, COLUMNS_LISTED);
  const aligned = (tag, column) => (column.kind === "number" ? `${tag}.number` : tag);
  const short = (column, value) => (column.kind === "number" && value % 1 ? tidyCell(column, value) : cellText(column, value));
  const line = (row, place) =>
    h(beginsLine?.(row) ? "tr.first" : "tr",
      h("td", tickBox(row, rows)),
      h("th", { scope: "row" }, opener(row, rows, !place, h("bdi", ids[row]))),
      texts && h("td.text", { onclick: () => openDetail(row, rows) }, renderExcerpt(row, query)),
      mixed && h("td", chip(labels[row])),
      h("td.number.quiet", note ? note.text(row) : formatConfidence(row, 2) || "–"),
      showsReasons && h("td", renderReasons(row)),
      shown.map((column) => h(aligned("td", column), short(column, column.values[row]))),
    );
  const titles = [
    [h("td"), h("th", idsAreRowNumbers ? "row (from 0)" : "id"), texts && h("th", h("bdi", facts.texts.name)), mixed && h("th", "cluster")],
    [h("th.number", note?.title ?? "confidence"), showsReasons && h("th", "most unusual in")],
    shown.map((column) => h(aligned("th", column), h("bdi", column.name))),
  ];
  return [
    h("div.scroller", h("table.cells", { onkeydown: moveFocus }, h("thead", h("tr", titles)), h("tbody", part.map(line)))),
    wide && h("p.note", `These are ${shown.length} of the columns. Open a row for all ${columns.length} in this page.`),
  ];
}

/** Long fractions are cut short in the list; a row's own view has every digit. */
const tidyCell = (column, value) =>
  cellText(column, rounded(value, Math.max(6, Math.ceil(Math.log10(Math.abs(value))) + 3)));

/** Options: `mixed` shows each row's cluster, `note` a fact about it, `showsReasons` its deviant columns; `cluster` picks columns. */
function memberList(rows, options = {}) {
  if (!rows.length) return null;
  const { part, pager } = paged(rows, facts.pictures ? TILES_A_PAGE : LINES_A_PAGE);
  const selecting = (label, some) => h("button", { onclick: () => select(some), "data-key": label }, label);
  return h("section.members",
    h("div.line",
      options.order,
      selecting("Select all", rows),
      part.length < rows.length && selecting("Select page", part),
      pager("above"),
    ),
    (facts.pictures ? tileGrid : cellTable)(part, rows, options),
    h("div.line", pager("below")),
  );
}
