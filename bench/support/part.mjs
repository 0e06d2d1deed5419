// Runs one part, and saves its report. Usage: node part.mjs PART FILE [PEER…]
import fs from "node:fs";
import { Report } from "./report.mjs";

const [part, file, ...peers] = process.argv.slice(2);
const report = new Report();
await (await import(`../${part}.mjs`)).default?.(report, peers);
fs.writeFileSync(file, JSON.stringify(report));
process.exit();
