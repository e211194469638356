// A ZIP archive without compression, as pictures have their own.

const CRC_TABLE = range(256).map((byte) => range(8).reduce((crc) => (crc >>> 1) ^ (crc & 1 && 0xedb88320), byte));
const crc32 = (bytes) => ~bytes.reduce((crc, byte) => CRC_TABLE[(crc ^ byte) & 255] ^ (crc >>> 8), -1);
const shorts = (...values) => values.flatMap((value) => [value & 255, (value >>> 8) & 255]);
const longs = (...values) => values.flatMap((value) => shorts(value, value >>> 16));

/** `files` are pairs of a name and bytes. */
function zip(files) {
  const [VERSION, UTF8_NAMES, FIRST_DAY] = [20, 0x800, 0x21];
  // Info-ZIP's unzip converts the names of a DOS host from its code page, despite UTF8_NAMES.
  const [UNIX_HOST, FILE_MODE] = [3 << 8, 0o100644];
  const [parts, index] = [[], []];
  let offset = 0;
  for (const [path, bytes] of files) {
    const name = new TextEncoder().encode(path);
    const about = [
      ...shorts(VERSION, UTF8_NAMES, 0, 0, FIRST_DAY),
      ...longs(crc32(bytes), bytes.length, bytes.length),
      ...shorts(name.length, 0),
    ];
    const header = Uint8Array.from([...longs(0x04034b50), ...about, ...name]);
    parts.push(header, bytes);
    index.push(...longs(0x02014b50), ...shorts(UNIX_HOST | VERSION), ...about, ...shorts(0, 0, 0, 0, FILE_MODE), ...longs(offset), ...name);
    offset += header.length + bytes.length;
  }
  const end = [...longs(0x06054b50), ...shorts(0, 0, files.length, files.length), ...longs(index.length, offset), 0, 0];
  return new Blob([...parts, Uint8Array.from(index), Uint8Array.from(end)], { type: "application/zip" });
}
