// Keeping the keyboard focus and double clicks on target while elements are replaced.

const findByKey = (scope, key) => scope.querySelector(`[data-key="${key}"]:not(:disabled)`);
const getListItems = () => [...byId("view").querySelectorAll(".members .open")];

function focusView() {
  const target = state.view.name === "map" ? byId("map") : byId("view").querySelector("h2");
  target.focus({ preventScroll: true });
}

/** If `redraw` removes the focused element, focus the new element with the same `data-key`. */
function preserveFocus(redraw) {
  const previous = document.activeElement;
  redraw();
  if (previous.isConnected) return;
  const successor = findByKey(document, previous.dataset.key);
  if (!successor) return focusView();
  successor.focus({ preventScroll: true });
  if (successor.matches("input.name")) successor.setSelectionRange(successor.value.length, successor.value.length);
}

/** Run `action`, which may remove `rows` from the list, and focus the item at the first one's index. */
function preserveListFocus(rows, action) {
  const keys = new Set(rows.map((row) => `row-${row}`));
  const index = Math.max(0, getListItems().findIndex((item) => keys.has(item.dataset.key)));
  action();
  const items = getListItems();
  if (items.length) items[Math.min(index, items.length - 1)].focus({ preventScroll: true });
  else focusView();
}

/** A button that may be clicked in quick succession. Unlike a disabled one, it keeps the focus. */
function createStepButton(text, { label, key = label, isEnabled = true }, action) {
  const attributes = { "aria-label": label, "aria-disabled": !isEnabled, "data-key": key, "data-repeatable": true };
  return h("button", { ...attributes, onclick: () => isEnabled && action() }, text);
}

// After a first click that changes the page, the second would land on an unrelated element.
let suppressesRepeat = false;
function suppressRepeatedClick(event) {
  if (event.detail > 1 && suppressesRepeat) {
    event.preventDefault();
    event.stopPropagation();
  } else if (event.type === "click" && event.detail === 1) {
    suppressesRepeat = event.target === byId("dialog") || Boolean(event.target.closest("button:not([data-repeatable]), #map"));
  }
}
for (const type of ["mousedown", "click"]) addEventListener(type, suppressRepeatedClick, true);
