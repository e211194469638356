// A card for each cluster. Like every view, it gives its `content` and any `rows` to stress on the map.

const CHARTS_ON_A_CARD = 2;

const cardGrid = (cards) => h(columns.length || texts ? "div.cards.tall" : "div.cards", cards);
const glimpse = (cluster) =>
  whenSeen(h("span.glimpse"), () => [preview(cluster), columns.length > 0 && !texts && columnCharts(cluster, CHARTS_ON_A_CARD)]);

function card(cluster) {
  const { number } = cluster;
  const open = {
    onclick: () => showCluster(number),
    "aria-label": `Open ${titleOf(cluster)}`,
    "data-key": `open-${number}`,
  };
  return h("article.card", { ...tinted(number), ...stressing(cluster), "data-number": number },
    h("div.line", badge(number), nameField(cluster)),
    h("button.body", open,
      h("span.line", h("small", sizeOf(cluster)), stabilityOf(cluster)),
      glimpse(cluster),
    ),
  );
}

function leftOut() {
  const notes = [];
  if (rowCount < facts.total) {
    notes.push(
      `This page holds ${whole(rowCount)} of ${counted(facts.total, noun)}: the most typical, the worst outliers and a random ` +
      "draw of the rest. Sizes, search and the export cover only these.",
    );
  }
  if (columns.length < facts.table?.width) {
    notes.push(`This page holds the ${columns.length} most telling of ${whole(facts.table.width)} columns.`);
  }
  if (facts.texts?.maxLength) notes.push(`This page holds the first ${whole(facts.texts.maxLength)} characters of each text.`);
  return notes.map((note) => h("p.notice", note));
}

function overview() {
  const cards = [...clusters.values()].map(card);
  const hint = columns.length && !texts ? getChartKey() : "Each card shows its most typical members.";
  return {
    content: [
      heading(counted(clusters.size, "cluster")),
      h("p.note", `${hint} Open one to see all, and to merge, split or correct it.`),
      leftOut(),
      cardGrid(cards),
    ],
  };
}
