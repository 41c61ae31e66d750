/** What `h` takes as a child. A text becomes a text node; `false`, `null`, `undefined` and `""` become nothing. */
type Child = Node | string | number | false | null | undefined | Child[];

/** What a page is given: `#/PAGE/id?query`. The signal aborts when the user leaves. */
interface Visit {
  id: string;
  query: URLSearchParams;
  signal: AbortSignal;
  me: Api.Me;
}

/** The parts of the server's answers that the console reads. `/openapi.json` has them whole. */
declare namespace Api {
  interface Problem {
    code?: string;
    message: string;
    hint?: string;
  }
  interface Me {
    user: string;
    roles: string[];
    project: string;
    version: string;
  }
  interface Part {
    type: string;
    text?: string;
    data?: string;
    mimeType?: string;
    resource?: { uri: string; text?: string };
  }
  interface Effect {
    kind: string;
    path?: string;
    method?: string;
    url?: string;
    status?: number | null;
    connection?: string;
    sql?: string;
    change?: string;
    namespace?: string;
    id?: string;
    count?: number;
  }
  interface Denial {
    access: string;
    target: string;
    reason: string;
    allow: string | null;
  }
  /** What every account of a call has. */
  interface Result {
    content?: Part[];
    denied?: Denial[];
    effects?: Effect[];
  }
  interface Outcome extends Result {
    call_id: string;
    error?: Problem;
    approval_id?: string;
  }
  interface Call extends Result {
    tool: string;
    arguments?: unknown;
    call_id?: string | null;
    error?: string | null;
    duration_ms?: number;
  }
  interface Usage {
    input_tokens: number;
    output_tokens: number;
  }
  interface RunSummary {
    run_id: string;
    status: string;
    agent?: string | null;
    prompt: string;
    started: string;
    session?: string | null;
    model_calls: number;
    tool_calls: number;
    cost_usd: number | null;
    duration_ms: number;
  }
  interface Run extends RunSummary {
    asked_agent: string | null;
    output: string | null;
    error?: Problem;
    approvals?: string[];
    usage: Usage;
    dry_run: boolean;
  }
  interface ModelCall {
    model: string;
    text: string | null;
    purpose: string | null;
    usage: Usage;
    cost_usd: number | null;
    cached: boolean;
    error: string | null;
  }
  type Step = { start_ms: number; duration_ms: number; agent: string | null } & (
    ({ kind: "model" } & ModelCall) | ({ kind: "tool" } & Call) | { kind: "note"; message: string }
  );
  interface Timeline {
    run: Run;
    steps: Step[];
  }
  type RunEvent =
    | { type: "text" | "reasoning"; text: string }
    | { type: "requested" | "discarded" | "done" }
    | ({ type: "tool_started" | "tool_finished" } & Call)
    | { type: "progress"; tool: string; done: number; total: number | null; message: string | null }
    | { type: "error"; error: Problem };
  interface Turn {
    run_id: string;
    status: string;
    prompt: string;
    output: string | null;
  }
  interface Question {
    id: string;
    tool: string;
    run_id: string | null;
    caller: string;
    time: string;
    summary: string;
    can_approve: boolean;
    always: string | null;
    effect:
      | { kind: "call"; arguments: string }
      | { kind: "request"; method: string; url: string; headers: [string, string][]; body: string }
      | { kind: "statement"; sql: string; params: string }
      | { kind: "files"; changes: Effect[]; diff: string };
  }
  interface Schema {
    $ref?: string;
    type?: string | string[];
    description?: string;
    default?: unknown;
    enum?: unknown[];
    anyOf?: Schema[];
    properties?: Record<string, Schema>;
    required?: string[];
  }
  interface Tool {
    name: string;
    description: string;
    input_schema: Schema;
    effect: string;
    section: string;
  }
  interface Section {
    name: string;
    source: string;
    sandboxed: boolean;
    digest: string;
    declared: Record<string, (string | { name: string; to: string })[]>;
    granted: Record<string, string[]>;
    limits: Record<string, string | number | null>;
  }
  interface Graph {
    nodes: { id: string; kind: string; label: string }[];
    edges: { from: string; to: string; label: string }[];
  }
  interface Entry extends Result {
    seq: number;
    time: string;
    event: string;
    call_id: string;
    tool: string;
    caller: string;
    outcome: string;
    run_id?: string;
    micros?: number;
    dry_run?: boolean;
  }
  interface Memory {
    id: string;
    namespace: string;
    text: string;
    tags: string[];
    updated: number;
    score?: number;
  }
  /** A memory, or a triple. */
  interface Item {
    kind: string;
    text?: string;
    subject?: string;
    predicate?: string;
    object?: string;
  }
  interface Version {
    id: string;
    time: number;
    change_id: string;
    operation: string;
    namespace: string;
    item: Item | null;
  }
  interface EvalSummary {
    id: string;
    file: string;
    time: string | number;
    total: number;
    passed: number;
  }
  interface Case {
    id: string;
    input: string;
    status: string;
    output: string | null;
    tools: string[];
    duration_ms: number;
    cost_usd: number | null;
    scores: { scorer: string; pass: boolean; reason: string | null }[];
    error: Problem | null;
  }
  interface Eval extends EvalSummary {
    failed: number;
    errored: number;
    duration_ms: number;
    dry_run: boolean;
    cases: Case[];
    comparison?: { baseline: string; baseline_score: number; regressed: string[]; fixed: string[] };
  }
}
