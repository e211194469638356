// Small parts that several views share.

const SHAKY = 0.6;
const PREVIEW = 8;

const showCluster = (number) => show({ name: "cluster", number });
const tinted = (number) => ({ style: number >= 0 && `--colour:${colourOf(number)}` });
const heading = (...content) => h("h2", { tabindex: -1, "data-key": "heading" }, content);

/** A cluster's colour never comes without its number. */
const badge = (number) => h("span.badge", tinted(number), number);
const chip = (number) => h("span.chip", badge(number), h("bdi", clusters.get(number)?.name ?? found.names[number]));
const bar = (share) => h("span.bar", h("span", { style: `width:${100 * share}%` }));

function stabilityOf({ stability, edited }) {
  if (edited) return h("span.tag", "edited");
  if (stability === null) return null;
  const title = "From 0 to 1: how well other graphs reproduce this cluster";
  const shaky = stability < SHAKY;
  return h(shaky ? "span.tag.warning" : "span.tag", { title }, `${shaky ? "⚠ " : ""}stability ${stability.toFixed(2)}`);
}

const sizeOf = ({ rows }) => `${counted(rows.length, noun)} · ${percent(rows.length / rowCount)}`;

function nameField(cluster) {
  const field = h("input.name", {
    value: cluster.name,
    title: cluster.name,
    placeholder: `Name cluster ${cluster.number}`,
    "aria-label": `Name of cluster ${cluster.number}`,
    "data-key": `name-${cluster.number}`,
    maxlength: 200,
    dir: "auto",
    autocomplete: "off",
    oninput: () => setNameDraft(cluster.number, field.value),
    onchange: () => {
      setNameDraft(cluster.number, field.value);
      afterInput(commitNameDraft); // a redraw now would swallow the click that left the field
    },
  });
  return field;
}

let pointerIsDown = false;
addEventListener("pointerdown", () => (pointerIsDown = true), true);
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (pointerIsDown = false), true);
const afterInput = (action) => setTimeout(() => (pointerIsDown ? afterInput(action) : action()), 10);

/** A glimpse of a cluster: its most typical pictures or texts, or its rule. */
function preview(cluster) {
  if (texts) return renderTextPreview(cluster);
  return facts.pictures ? h("span.strip", cluster.rows.slice(0, PREVIEW).map((row) => picture(row))) : ruleLine(cluster);
}

/** Ask for a cluster, offering first those that `rows` have the most links to. */
function pickCluster(title, rows, { except, offerNew }, choose) {
  const links = linksFrom(rows, labels);
  const offered = [...clusters.values()].filter(({ number }) => number !== except);
  offered.sort((a, b) => (links.get(b.number) ?? 0) - (links.get(a.number) ?? 0));
  const picked = (cluster) => () => {
    byId("dialog").close();
    choose(cluster);
  };
  const choice = (cluster, place) =>
    h("button.choice", { onclick: picked(cluster), autofocus: !place, "data-number": cluster.number },
      h("span.line", chip(cluster.number), h("small", sizeOf(cluster))),
      whenSeen(h("span.glimpse"), () => preview(cluster)),
    );
  openDialog(
    title,
    h("p.note", "The most closely linked come first."),
    h("div.choices", offerNew && h("button.choice", { onclick: picked(null) }, h("b", "+ A new cluster")), offered.map(choice)),
  );
}

function pickAndMove(rows) {
  const except = rows.every((row) => labels[row] === labels[rows[0]] && !isUnassigned(row)) ? labels[rows[0]] : null;
  pickCluster(`Move ${counted(rows.length, noun)} to…`, rows, { except, offerNew: true }, (target) => {
    preserveListFocus(rows, () => {
      select(rows, false);
      if (target) moveRows(rows, target.number);
      else createCluster(rows);
    });
  });
}

/** Return the part of `items` on the view's page, and the controls that turn it. */
function paged(items, perPage) {
  const last = Math.max(0, Math.ceil(items.length / perPage) - 1);
  const page = Math.min(state.view.page ?? 0, last);
  const turn = (label, name, to, place) =>
    createStepButton(label, { label: `${name} page`, key: `${name}-${place}`, isEnabled: to !== page && to >= 0 && to <= last }, () => {
      show({ ...state.view, page: to }, false);
      if (place === "below") byId("view").querySelector(".members").scrollIntoView();
    });
  const part = items.slice(page * perPage, (page + 1) * perPage);
  const pager = (place) =>
    last > 0 &&
    h("span.pager",
      turn("«", "First", 0, place),
      turn("‹", "Previous", page - 1, place),
      h("span", `${whole(page * perPage + 1)}–${whole(page * perPage + part.length)} of ${whole(items.length)}`),
      turn("›", "Next", page + 1, place),
      turn("»", "Last", last, place),
    );
  return { part, pager };
}
