// One cluster: its name, what it is, and all its members.

const CHARTS_OF_A_CLUSTER = 8;

function clusterView({ number, doubtful }) {
  const cluster = clusters.get(number);
  if (!cluster) return overview();
  const numbers = [...clusters.keys()];
  const stepper = (label, name, by) =>
    createStepButton(label, { label: `${name} cluster` }, () => showCluster(numbers.at((numbers.indexOf(number) + by) % numbers.length)));
  const mergeInto = (target) => {
    mergeClusters(number, target.number);
    show({ name: "cluster", number: target.number }, false);
  };
  const pick = () => pickCluster(`Merge ${titleOf(cluster)} into…`, cluster.rows, { except: number }, mergeInto);
  const order = h("select",
    {
      "aria-label": "Order",
      "data-key": "order",
      onchange: () => show({ name: "cluster", number, doubtful: order.selectedIndex > 0 }, false),
    },
    h("option", "Most typical first"),
    h("option", { selected: Boolean(doubtful) }, "Most doubtful first"),
  );
  return {
    rows: cluster.rows,
    content: [
      h("div.line.head",
        heading(h("span.hidden", "Cluster "), badge(number)),
        nameField(cluster),
        h("span.pager", stepper("‹", "Previous", -1), stepper("›", "Next", 1)),
      ),
      h("div.line",
        h("span.size", sizeOf(cluster)),
        stabilityOf(cluster),
        h("span.pager",
          h("button", { onclick: pick, disabled: clusters.size < 2, "data-key": "merge" }, "Merge into…"),
          h("button", { onclick: () => splitCluster(cluster), disabled: cluster.rows.length < 2, "data-key": "split" }, "Split in two"),
        ),
      ),
      columns.length > 0 && h("section.panel", tinted(number),
        !texts && ruleLine(cluster),
        h("h3", clusters.size < 2 ? "Columns" : depthFactors ? "Marker columns" : "Telling columns", h("small", getChartKey())),
        columnCharts(cluster, CHARTS_OF_A_CLUSTER),
      ),
      memberList(doubtful ? cluster.rows.toReversed() : cluster.rows, { cluster, order }),
    ],
  };
}
