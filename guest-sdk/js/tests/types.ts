// Checked by tsc, and never run.

import { Part, component, tool } from "toolcell-sdk";
import * as z from "zod";

const fromZod = tool({
  description: "",
  input: z.object({ size: z.int().default(1), note: z.string().optional() }),
  output: z.object({ twice: z.number(), list: z.array(z.string()) }),
  run: async ({ size, note }) => [{ twice: size * 2, list: [] }, Part.text(note ?? "")],
});

const fromJson = tool({
  description: "",
  input: {
    type: "object",
    properties: {
      tags: { type: "array", items: { enum: ["a", "b"] } },
      size: { type: "integer", default: 1 },
      note: { type: ["string", "null"] },
    },
    required: ["tags"],
  },
  run(args) {
    args satisfies { tags: ("a" | "b")[]; size: number; note?: string | null };
    // @ts-expect-error It may be left out.
    return args.note.length;
  },
});

fromJson.run({ tags: ["a"], size: 1 }) satisfies number;
// @ts-expect-error The result does not fit.
tool({ description: "", output: z.object({ a: z.number() }), run: () => ({ a: "1" }) });
// @ts-expect-error There is no such effect.
tool({ description: "", effect: "safe", run: () => "" });

component({ tools: { fromZod, fromJson, bare: tool({ description: "", run: () => 1 }) } });
