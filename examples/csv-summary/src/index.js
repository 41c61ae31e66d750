// Tells a model what a table holds, without its having to read every row.

import { readFile } from "node:fs/promises";

import { CsvError, parse } from "csv-parse/browser/esm/sync";
import { Failure, component, tool } from "toolcell-sdk";
import * as z from "zod";

const NUMBER = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;
const COMMONEST = 3;

/** @param {string} name @param {string[]} cells */
export function describeColumn(name, cells) {
  const values = cells.map((cell) => cell.trim()).filter((cell) => cell !== "");
  const column = { name, empty: cells.length - values.length };
  if (values.length > 0 && values.every((value) => NUMBER.test(value))) {
    const numbers = values.map(Number);
    const sum = numbers.reduce((a, b) => a + b);
    const [min, max] = [numbers.reduce((a, b) => Math.min(a, b)), numbers.reduce((a, b) => Math.max(a, b))];
    return { ...column, min, max, sum, mean: sum / numbers.length };
  }
  const seen = new Map();
  for (const value of values) seen.set(value, (seen.get(value) ?? 0) + 1);
  const counts = [...seen].map(([value, count]) => ({ value, count }));
  return {
    ...column,
    distinct: counts.length,
    commonest: counts.sort((a, b) => b.count - a.count).slice(0, COMMONEST),
  };
}

export const summary = tool({
  description: "Summarise each column of a CSV file: the range of its numbers, or its commonest values.",
  effect: "read",
  input: z.object({
    path: z.string().describe("A file whose first row names the columns."),
    delimiter: z.string().min(1).default(","),
  }),
  async run({ path, delimiter }) {
    try {
      const [names = [], ...rows] = parse(await readFile(path), { delimiter, bom: true, skip_empty_lines: true });
      return {
        rows: rows.length,
        columns: names.map((name, at) =>
          describeColumn(
            name,
            rows.map((row) => row[at] ?? ""),
          ),
        ),
      };
    } catch (cause) {
      throw cause instanceof CsvError
        ? new Failure(`\`${path}\` is not valid CSV`, { kind: "invalid_csv", cause })
        : cause;
    }
  },
});

export default component({ tools: { summary }, read: ["."] });
