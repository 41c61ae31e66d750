import assert from "node:assert/strict";
import { test } from "node:test";

import { describeColumn } from "./index.js";

test("an empty cell is not a zero", () => {
  const expected = { name: "units", empty: 1, min: 2, max: 4, sum: 6, mean: 3 };
  assert.deepEqual(describeColumn("units", ["2", "", " 4"]), expected);
});
