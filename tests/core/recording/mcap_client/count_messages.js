// Prints the number of messages on each topic, read by the indexed reader that Foxglove uses.
import { readFileSync } from "node:fs";
import { zstdDecompressSync } from "node:zlib";
import { McapIndexedReader } from "@mcap/core";

const content = readFileSync(process.argv[2]);
const reader = await McapIndexedReader.Initialize({
  readable: {
    size: async () => BigInt(content.length),
    read: async (offset, size) => content.subarray(Number(offset), Number(offset + size)),
  },
  decompressHandlers: { zstd: (chunk) => zstdDecompressSync(chunk) },
});
const counts = {};
for await (const message of reader.readMessages({ validateCrcs: true })) {
  const { topic } = reader.channelsById.get(message.channelId);
  counts[topic] = (counts[topic] ?? 0) + 1;
}
console.log(JSON.stringify(counts));
