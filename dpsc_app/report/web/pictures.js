// Pictures, cut from the page's sheets. A sheet is decoded when one of its pictures is first seen.

const KEPT_SHEETS = 400;
const sheets = byId("sheets").textContent.split("\n");
const decodedSheets = new Map();
byId("sheets").remove();

function sheetAt(index) {
  const sheet = decodedSheets.get(index) ?? createImageBitmap(new Blob([decodeBase64(sheets[index])]));
  decodedSheets.delete(index);
  decodedSheets.set(index, sheet);
  if (decodedSheets.size > KEPT_SHEETS) decodedSheets.delete(decodedSheets.keys().next().value);
  return sheet;
}

/** Return a row's sheet, and its picture's left, top, width and height there. */
async function cutout(row) {
  const { across, slots } = facts.pictures;
  const sheet = await sheetAt(Math.floor(slots[row] / across ** 2));
  const [width, height, place] = [sheet.width / across, sheet.height / across, slots[row] % across ** 2];
  return [sheet, (place % across) * width, Math.floor(place / across) * height, width, height];
}

async function paint(canvas, row) {
  const source = await cutout(row);
  const [width, height] = source.slice(3);
  Object.assign(canvas, { width, height }).getContext("2d", { willReadFrequently: true }).drawImage(...source, 0, 0, width, height);
  canvas.classList.toggle("coarse", Math.max(width, height) < 20);
  canvas.classList.add("painted");
  return canvas;
}

/** A picture that is not `urgent` waits until it scrolls near. */
function picture(row, urgent = true) {
  const canvas = h("canvas.picture", { role: "img", "aria-label": ids[row], width: 1, height: 1 });
  if (!urgent) return whenSeen(canvas, () => void paint(canvas, row));
  paint(canvas, row);
  return canvas;
}
