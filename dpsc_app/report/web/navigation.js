// Views, the dialog, and their entries in the browser's history.

const FIRST_VIEW = { name: found.batch ? "batch" : "overview" };
// The dialog adds a copy of the view's entry, so that Back closes it. The next view reuses that entry.
let isOnDialogEntry = false;

function writeHistory(isNewEntry) {
  try {
    history[isNewEntry ? "pushState" : "replaceState"](state.view, "");
    return true;
  } catch {
    return false; // some frames, as in notebooks, have no history
  }
}

/** Go to another view. A step is one that the browser's Back button returns from. */
function show(view, step = true) {
  commitNameDraft();
  state.view = view;
  writeHistory(step && !isOnDialogEntry);
  isOnDialogEntry = false;
  announce(step ? "view" : "page");
}

function openDialog(title, ...content) {
  commitNameDraft();
  const dialog = byId("dialog");
  const focusKey = dialog.open && document.activeElement.dataset.key;
  const close = h("button", { onclick: () => dialog.close(), "aria-label": "Close" }, "✕");
  fill(dialog, h("header", h("h2", { id: "dialog-title" }, title), close), content);
  dialog.onkeydown = null;
  if (!dialog.open) dialog.showModal();
  isOnDialogEntry ||= writeHistory(true);
  (findByKey(dialog, focusKey) ?? dialog.querySelector("[autofocus]") ?? close).focus();
  dialog.scrollTop = 0;
  return dialog;
}

addEventListener("popstate", (event) => {
  const [view, wasOpen] = [event.state ?? FIRST_VIEW, byId("dialog").open];
  const leftDialogEntry = isOnDialogEntry && JSON.stringify(view) === JSON.stringify(state.view);
  isOnDialogEntry = false;
  byId("dialog").close();
  if (leftDialogEntry) return wasOpen || history.back();
  commitNameDraft();
  state.view = view;
  announce("view");
});
