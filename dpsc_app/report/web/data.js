// The data that dpsc wrote into the page. A row is known by its place in these arrays.

const ARRAY_TYPES = {
  u1: Uint8Array, i1: Int8Array, u2: Uint16Array, i2: Int16Array, i4: Int32Array,
  f4: Float32Array, f8: Float64Array,
};

function decodeBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

async function inflate({ type, deflated }) {
  const stream = new Response(decodeBase64(deflated)).body.pipeThrough(new DecompressionStream("deflate"));
  return new ARRAY_TYPES[type](await new Response(stream).arrayBuffer());
}

async function unpack(id) {
  const arrays = [];
  const data = JSON.parse(byId(id).textContent, function (key, value) {
    if (value?.deflated) arrays.push(inflate(value).then((array) => (this[key] = array)));
    return value;
  });
  await Promise.all(arrays);
  return data;
}

const [facts, found] = await Promise.all([unpack("facts"), unpack("findings")]);
const rowCount = found.labels.length;
const allRows = new Int32Array(rowCount).map((_, row) => row);
const ids = facts.ids ?? range(rowCount).map(String);
const noun = facts.pictures ? "image" : facts.texts ? "text" : "row";
const idsAreRowNumbers = facts.idsAreRowNumbers ?? !facts.ids;
const formatId = (row) => (idsAreRowNumbers ? `Row ${ids[row]}` : ids[row]);
const outlierScoreOf = (row) => found.outlierScores[row] / 100;
const isUnderConfidence = (row) => found.unassigned?.[row] === 1;
const colourOf = (number) => found.colours[number % found.colours.length];

const NEIGHBOURS = found.neighbours.length / rowCount;
function neighboursOf(row) {
  const linked = found.neighbours.subarray(row * NEIGHBOURS, (row + 1) * NEIGHBOURS);
  return [...new Set(linked)].filter((other) => other !== row);
}

/** At most `most` of `rows`, evenly spaced. */
function thinned(rows, most) {
  if (rows.length <= most) return rows;
  return new Int32Array(most).map((_, i) => rows[Math.floor((i * rows.length) / most)]);
}
