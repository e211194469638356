// Building elements and wording numbers. Text only ever enters the page as text nodes.

const byId = (id) => document.getElementById(id);
const range = (length) => Array.from({ length }, (_, index) => index);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(parent, ...children) {
  parent.replaceChildren(...present(children));
  return parent;
}

function decorated(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

/** `h("p.note", {title}, "text")`; the attributes may be left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return decorated(node, attributes, children);
}

const svg = (tag, attributes, ...children) =>
  decorated(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const BUSY_MS = 25;
const waiting = new Map();
const watcher = new IntersectionObserver(
  (entries) => drawInTurns(entries.filter((entry) => entry.isIntersecting).map((entry) => entry.target)),
  { rootMargin: "300px" },
);

/** Finding a rule takes a moment, and the page must answer between one card and the next. */
function drawInTurns(nodes) {
  const until = performance.now() + BUSY_MS;
  while (nodes.length && performance.now() < until) draw(nodes.shift());
  if (nodes.length) setTimeout(drawInTurns, 0, nodes);
}

function draw(node) {
  const content = waiting.get(node);
  waiting.delete(node);
  watcher.unobserve(node);
  node.classList.remove("waiting");
  if (content && node.isConnected) fill(node, content());
}

/** Fill `node` only when it scrolls near, so that a thousand clusters cost no more than ten. */
function whenSeen(node, content) {
  node.classList.add("waiting");
  waiting.set(node, content);
  watcher.observe(node);
  return node;
}

const forgetRemoved = () => waiting.forEach((_, node) => node.isConnected || draw(node));

const wholeFormat = new Intl.NumberFormat("en");
const whole = (value) => wholeFormat.format(value);
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const rounded = (value, digits = 3) => Number(value.toPrecision(clamp(digits, 1, 17)));

function percent(share) {
  if (share > 0 && share < 0.005) return "<1%";
  return share < 1 && share >= 0.995 ? ">99%" : `${Math.round(100 * share)}%`;
}

let toastTimer;
function toast(message) {
  byId("toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 5000);
}
