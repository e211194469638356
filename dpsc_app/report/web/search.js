// Finding rows by id, by full path, by the words of their text, or by the name of their cluster.

const SEARCH_DELAY_MS = 20;
const MAX_SKIPPED_MATCHES = 10;
const idNoun = idsAreRowNumbers ? "row number" : facts.pictures ? "file name" : "id";
const normalizeText = (text) => text.normalize("NFC").toLowerCase().replaceAll("\\", "/");
let normalizedIds, normalizedTexts, searchTimer;

function findMatches(query) {
  normalizedIds ??= ids.map(normalizeText);
  const text = normalizeText(query.trim());
  // Ids are relative, so a full path ends with one. Windows copies a path in quotes.
  const path = text.replace(/^"(.+)"$/, "$1");
  const isPathSuffix = (id) => path.endsWith(id) && (path.length === id.length || path.at(-id.length - 1) === "/");
  const suffixes = [...allRows.filter((row) => isPathSuffix(normalizedIds[row]))];
  const maxLength = largest(suffixes.map((row) => normalizedIds[row].length));
  const partial = [...allRows.filter((row) => normalizedIds[row].includes(text))];
  const exact = new Set([
    ...suffixes.filter((row) => normalizedIds[row].length === maxLength),
    ...partial.filter((row) => normalizedIds[row].endsWith(`/${text}`)),
  ]);
  normalizedTexts ??= texts?.map(normalizeText);
  const words = text.split(/\s+/);
  const mentioning = texts ? allRows.filter((row) => words.every((word) => normalizedTexts[row].includes(word))) : [];
  const named = [...clusters.values()].filter(({ name }) => normalizeText(name).includes(text));
  return {
    rows: [...new Set([...exact, ...partial, ...mentioning, ...named.flatMap(({ ownName, rows }) => (ownName ? rows : []))])],
    exactCount: exact.size,
    named,
    skipped: facts.skipped.filter(({ id }) => normalizeText(id).includes(text) || isPathSuffix(normalizeText(id))),
  };
}

function searchView({ query }) {
  const { rows, named, skipped } = findMatches(query);
  return listView(
    `${counted(rows.length, noun)} found`,
    ["With “", h("bdi", query.trim()), `” in ${texts ? "the text, " : ""}the ${idNoun} or in the cluster's name.`],
    rows,
    { query },
    leftOut().slice(0, rowCount < facts.total),
    named.length > 0 && h("div.line", named.map(({ number }) => h("button", { onclick: () => showCluster(number) }, chip(number)))),
    skipped.slice(0, MAX_SKIPPED_MATCHES).map(({ id, reason }) => h("p.notice", h("bdi", id), ` was skipped: ${reason}.`)),
  );
}

function runSearch() {
  const query = byId("search").value;
  const isSearching = state.view.name === "search";
  if (query.trim()) show({ name: "search", query }, !isSearching);
  else if (isSearching) show(FIRST_VIEW, false);
}

/** Focus the first result, and open it if it is the only one or the only exact one. */
function submitSearch() {
  clearTimeout(searchTimer);
  runSearch();
  if (state.view.name !== "search") return;
  const { rows, exactCount } = findMatches(state.view.query);
  getListItems()[0]?.focus();
  if (rows.length === 1 || exactCount === 1) openDetail(rows[0], rows);
}

Object.assign(byId("search"), {
  placeholder: texts ? "Find words" : idsAreRowNumbers ? "Find a row" : facts.pictures ? "Find a file" : "Find an id",
  ariaLabel: "Search",
  oninput() {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(runSearch, SEARCH_DELAY_MS);
  },
  onkeydown(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault(); // otherwise the key press would also activate the newly focused button
    submitSearch();
  },
});
