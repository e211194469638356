// A short rule for a cluster: the best branches of a small decision tree against all other rows.

const RULE_COLUMNS = 10;
const RULE_DEPTH = 3;
const CONDITION_COST = 0.012; // of the F1 score, which a longer rule must win back

const impurity = (inside, outside) => (inside * outside) / (inside + outside || 1);
const f1 = (inside, outside, size) => (2 * inside) / (inside + outside + size);

/** A condition is a column and the bins that pass. A gap passes only one that asks for gaps. */
const passes = ({ column, bins }, row) => bins.has(binOf(column, row));

/** Return the conditions on `column` that best part a node, by Gini's impurity. */
function bestSplit(column, node, weights) {
  const [inside, outside] = node.sides.map((rows, side) =>
    histogram(column, rows).map((share) => share * rows.length * weights[side]),
  );
  let order = range(column.bins - 1);
  if (column.kind === "category") {
    const purity = (bin) => inside[bin] / (inside[bin] + outside[bin]);
    order = order.filter((bin) => inside[bin] + outside[bin]).sort((a, b) => purity(b) - purity(a));
  }
  const gaps = [inside.at(-1), outside.at(-1)];
  const totals = [sum(inside) - gaps[0], sum(outside) - gaps[1]];
  const hasGaps = sum(gaps) > 0 && sum(totals) > 1e-9;
  let [left, right, least, first, last] = [0, 0, hasGaps ? impurity(...totals) + impurity(...gaps) : Infinity, -1, -1];
  order.slice(0, -1).forEach((bin, place) => {
    left += inside[bin];
    right += outside[bin];
    const cost = impurity(left, right) + impurity(totals[0] - left, totals[1] - right) + impurity(...gaps);
    if (cost < least - 1e-9) [least, first, last] = [cost, place, place];
    else if (last >= 0 && last === place - 1 && !(inside[bin] + outside[bin])) last = place;
  });
  const cut = ((first + last) >> 1) + 1; // the middle of an empty stretch
  const parts = [order.slice(0, cut), order.slice(cut), hasGaps ? [column.bins - 1] : []].filter((bins) => bins.length);
  return { cost: least, conditions: parts.map((bins) => ({ column, bins: new Set(bins) })) };
}

/** Return every node below `node`. Each holds its rows inside and outside the cluster. */
function grow(node, candidates, weights, depth) {
  if (!depth || node.sides.some((rows) => !rows.length)) return [];
  const splits = candidates.map((column) => bestSplit(column, node, weights));
  const best = splits.reduce((one, other) => (other.cost < one.cost - 1e-9 ? other : one));
  if (best.cost === Infinity) return [];
  return best.conditions.flatMap((condition) => {
    const earlier = node.conditions.find(({ column }) => column === condition.column);
    const joined = earlier ? { ...condition, bins: condition.bins.intersection(earlier.bins) } : condition;
    const child = {
      conditions: [...node.conditions.filter((other) => other !== earlier), joined],
      sides: node.sides.map((rows) => rows.filter((row) => passes(condition, row))),
      above: [...node.above, node],
    };
    return [child, ...grow(child, candidates, weights, depth - 1)];
  });
}

/** Return one or two branches of conditions, and their precision and recall on all rows. */
function ruleOf(cluster) {
  if ("rule" in cluster) return cluster.rule;
  const size = cluster.rows.length;
  const sides = [thinned(cluster.rows, SAMPLE / 2), thinned(rowsOutside(cluster), SAMPLE)];
  const weights = [size / sides[0].length, (rowCount - size) / sides[1].length];
  const candidates = tellingColumns(cluster).slice(0, RULE_COLUMNS);
  const nodes = grow({ conditions: [], sides, above: [] }, candidates, weights, RULE_DEPTH);
  const choices = nodes.flatMap((one, place) => {
    const apart = nodes.slice(place + 1).filter((other) => !other.above.includes(one));
    return [[one], ...apart.map((other) => [one, other])];
  });
  const worth = (branches, [inside, outside]) =>
    f1(inside * weights[0], outside * weights[1], size) - CONDITION_COST * (branches.flat().length + 3 * (branches.length - 1));
  const scored = choices.map((chosen) => {
    const branches = chosen.map((node) => node.conditions);
    return { branches, worth: worth(branches, [0, 1].map((side) => sum(chosen.map((node) => node.sides[side].length)))) };
  });
  if (!scored.length) return (cluster.rule = null);
  let best = scored.reduce((one, other) => (other.worth > one.worth ? other : one));
  // A tree's branches repeat what sets them apart: "a, or else not a and b" is "a, or else b".
  for (const condition of best.branches.flat()) {
    for (const branch of best.branches.filter((branch) => branch.length > 1 && branch.includes(condition))) {
      const branches = best.branches.map((other) => (other === branch ? branch.filter((one) => one !== condition) : other));
      const shorter = { branches, worth: worth(branches, sides.map((rows) => matching(branches, rows).length)) };
      if (shorter.worth > best.worth) best = shorter;
    }
  }
  const matches = matching(best.branches, allRows);
  const right = matches.filter((row) => holds(cluster, row)).length;
  return (cluster.rule = right ? { branches: best.branches, precision: right / matches.length, recall: right / size } : null);
}

function matching(branches, rows) {
  const passing = (branch) => branch.reduce((left, condition) => left.filter((row) => passes(condition, row)), rows);
  return [...new Set(branches.flatMap((branch) => [...passing(branch)]))];
}

/** Word what a condition asks of its column, as in "is red or blue". */
function conditionText({ column, bins }) {
  if (bins.has(column.bins - 1)) return "is empty";
  if (bins.size === column.bins - 1) return "is not empty";
  if (column.kind === "category") {
    const [kept, rest] = [true, false].map((wanted) => column.categories.filter((_, bin) => bins.has(bin) === wanted));
    const names = kept.length > 2 && rest.length && rest.length < kept.length ? rest : kept;
    const list = names.slice(0, 5).join(" or ") + (names.length > 5 ? ` or ${names.length - 5} more` : "");
    return `${names === rest ? "is not" : "is"} ${list}`;
  }
  const [low, high] = [Math.min(...bins) - 1, Math.max(...bins)].map((bin) =>
    bin in column.edges ? cellText(column, column.edges[bin]) : "",
  );
  return [low && `> ${low}`, high && `≤ ${high}`].filter(Boolean).join(" and ");
}
