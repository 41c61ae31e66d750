// A client of GitHub's API. The host adds the token to each request after it has left the cell.

import { component, success, tool } from "toolcell-sdk";
import * as z from "zod";

const API = "https://api.github.com";

const repo = z
  .string()
  .regex(/^[\w-]+\/[\w.-]*[\w-][\w.-]*$/)
  .describe("The repository, as `owner/name`.");

const Issue = z.object({ number: z.int(), title: z.string(), state: z.string(), html_url: z.string() });

async function api(path: string, body?: object): Promise<Response> {
  const headers = { accept: "application/vnd.github+json", "content-type": "application/json" };
  return success(fetch(API + path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers }));
}

export const list = tool({
  description: "List a page of a repository's issues, newest first. Pull requests are left out.",
  effect: "read",
  input: z.object({
    repo,
    state: z.enum(["open", "closed", "all"]).default("open"),
    page: z.int().min(1).default(1),
  }),
  output: z.object({ issues: z.array(Issue), more: z.boolean().describe("Whether there is another page.") }),
  async run({ repo, state, page }) {
    const response = await api(`/repos/${repo}/issues?state=${state}&page=${page}`);
    const found = z.array(Issue.loose()).parse(await response.json());
    const more = response.headers.get("link")?.includes('rel="next"') ?? false;
    return { issues: found.filter((issue) => !issue.pull_request), more };
  },
});

export const create = tool({
  description: "Open an issue.",
  input: z.object({ repo, title: z.string().min(1), body: z.string().optional().describe("In Markdown.") }),
  output: Issue,
  async run({ repo, ...draft }) {
    const response = await api(`/repos/${repo}/issues`, draft);
    return Issue.parse(await response.json());
  },
});

export default component({
  tools: { list, create },
  http: [`GET,POST ${API}/repos/*/*/issues`],
  secrets: [{ name: "GITHUB_TOKEN", to: `${API}/**`, header: "Authorization", prefix: "Bearer " }],
});
