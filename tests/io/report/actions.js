// User actions as DOM events, so that any browser driver can run them. Sets `window.actions`.

const query = (selector) => document.querySelector(selector);
const click = (selector) => query(selector).click();
const clickText = (text) => [...document.querySelectorAll("button")].find((button) => button.textContent === text).click();

async function waitUntil(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 5));
}

function setInput(selector, value) {
  query(selector).value = value;
  query(selector).dispatchEvent(new Event("input"));
}

const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("unhandledrejection", (event) => errors.push(String(event.reason)));

const downloads = [];
URL.createObjectURL = (blob) => downloads.push(blob);
HTMLAnchorElement.prototype.click = () => {};

window.actions = {
  waitUntilReady: () => waitUntil(() => document.body.dataset.ready),
  getErrors: () => errors,
  getLevel: () => query("#slider").valueAsNumber,
  setLevel: (level) => setInput("#slider", level),
  undo: () => click("#undo"),
  redo: () => click("#redo"),

  /** Leave the name as a draft, which the next action must commit. */
  typeName(number, name) {
    click(`[data-key=legend-${number}]`);
    setInput("input.name", name);
  },
  merge(source, target) {
    click(`[data-key=legend-${source}]`);
    clickText("Merge into…");
    click(`.choice[data-number="${target}"]`);
  },
  split(number) {
    click(`[data-key=legend-${number}]`);
    clickText("Split in two");
  },
  /** Move the first `rowCount` members, into a new cluster if `target` is null. Return their rows. */
  move(source, rowCount, target) {
    click(`[data-key=legend-${source}]`);
    const boxes = [...document.querySelectorAll("[data-row]")].slice(0, rowCount);
    boxes.forEach((box) => box.click());
    clickText("Move to…");
    click(target === null ? ".choice:not([data-number])" : `.choice[data-number="${target}"]`);
    return boxes.map((box) => Number(box.dataset.row));
  },

  /** Return labels.csv at each of `levels`. */
  async exportLevels(levels) {
    const currentLevel = this.getLevel();
    click("#tabs [data-view=map]"); // the view that is quickest to redraw
    click("#export");
    for (const level of levels) {
      this.setLevel(level);
      clickText("Save labels.csv");
    }
    query("#dialog").close();
    this.setLevel(currentLevel);
    return Promise.all(downloads.splice(0).map((blob) => blob.text()));
  },

  /** Return the bytes of the file that an export button saves. */
  async exportFile(buttonText) {
    click("#export");
    clickText(buttonText);
    await waitUntil(() => downloads.length);
    query("#dialog").close();
    return [...new Uint8Array(await downloads.pop().arrayBuffer())];
  },

  /** Open each tab, a cluster and a member. Return each heading once its content is drawn. */
  async visitViews() {
    const headings = [];
    const isPending = (node) => node.checkVisibility() && node.getBoundingClientRect().top < innerHeight;
    for (const selector of [...[...query("#tabs").children].map((tab) => `#tabs [data-view=${tab.dataset.view}]`), "#legend button", ".members .open"]) {
      click(selector);
      await new Promise(requestAnimationFrame);
      await waitUntil(() => ![...document.querySelectorAll(".waiting, .picture:not(.painted)")].some(isPending));
      headings.push(query("dialog[open] h2")?.textContent ?? query("#view h2").textContent);
    }
    query("#dialog").close();
    return headings;
  },
};
