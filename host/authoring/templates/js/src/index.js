import { Failure, component, tool } from "toolcell-sdk";
import * as z from "zod";

export const greet = tool({
  description: "Greet someone by name.",
  effect: "read",
  input: z.object({ name: z.string().describe("Who to greet.") }),
  run({ name }) {
    if (name.trim() === "") throw new Failure("the name is empty", { kind: "empty_name" });
    return `Hello, ${name}!`;
  },
});

// List each tool here, and declare what they need, as in `read: ["data"]`.
export default component({ tools: { greet } });
