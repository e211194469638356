// The rows' texts, if they have any.

const PREVIEW_TEXTS = 3;
const PREVIEW_CHARACTERS = 300;
const CONTEXT_CHARACTERS = 40;
const texts = facts.texts && JSON.parse(new TextDecoder().decode(facts.texts.json));

/** Return the start of a row's text or, if `query` comes later in it, the part around that. */
function getExcerpt(row, query = "") {
  const index = texts[row].toLowerCase().indexOf(query.trim().toLowerCase());
  const start = index > 2 * CONTEXT_CHARACTERS ? index - CONTEXT_CHARACTERS : 0;
  return (start ? "…" : "") + texts[row].slice(start, start + PREVIEW_CHARACTERS);
}

const renderExcerpt = (row, query) => h("span.excerpt", { dir: "auto" }, getExcerpt(row, query));
const renderTextPreview = ({ rows }) => h("span.excerpts", rows.slice(0, PREVIEW_TEXTS).map((row) => renderExcerpt(row)));

function renderNeighbourTexts(near) {
  const renderLine = (row) =>
    h("tr", h("td", chip(labels[row])), h("td.text", h("button.open", { onclick: () => openDetail(row, near) }, renderExcerpt(row))));
  return h("div.scroller", h("table.cells", h("tbody", near.map(renderLine))));
}
