import { component, tool } from "toolcell-sdk";
import * as z from "zod";

const echo = tool({
  description: "Return the text unchanged.",
  effect: "read",
  input: z.object({ text: z.string() }),
  run: ({ text }) => text,
});

export default component({ tools: { echo } });
