import type { Arguments, Schema, Structured } from "./schema.js";

export type { Arguments, JsonSchema, LibrarySchema, Schema } from "./schema.js";

/** `read` can change nothing, whatever is granted. For `destructive`, a person is also asked before the call. */
export type Effect = "read" | "write" | "destructive";

/** What a tool returns: with an output schema, a value that fits it, alone or followed by parts. */
export type Result<Output> = Output extends Schema ? Structured<Output> | (Structured<Output> | Part)[] : unknown;

export interface Definition<Input, Output, Returned> {
  /** What the tool does, written for the model. */
  description: string;
  /** `write` by default. */
  effect?: Effect;
  /** The arguments. Without it, the tool takes none. */
  input?: Input;
  /** The structured result. */
  output?: Output;
  run: (args: Arguments<Input>) => Returned;
}

/** Any tool, whatever its schemas. */
export interface Tool {
  description: string;
  effect?: Effect;
  input?: Schema | undefined;
  output?: Schema | undefined;
  run: (args: never) => unknown;
}

/** Defines a tool. The types of `run` follow from the schemas, and a test can call it like any function. */
export function tool<
  const Input extends Schema | undefined = undefined,
  const Output extends Schema | undefined = undefined,
  Returned extends Result<Output> | Promise<Result<Output>> = Result<Output> | Promise<Result<Output>>,
>(definition: Definition<Input, Output, Returned>): Definition<Input, Output, Returned>;

/** A secret that the host adds to the tool's requests. The tool never sees its value. */
export interface Secret {
  /** What people call it, such as `GITHUB_TOKEN`. */
  name: string;
  /** The URLs that get it, such as `https://api.github.com/**`. */
  to: string;
  /** The header in which the API expects it. */
  header?: string;
  /** The query parameter in which the API expects it. */
  query?: string;
  /** What goes before the value, such as `"Bearer "`. */
  prefix?: string;
  /** Whether requests go out without it when the operator has bound none. */
  optional?: boolean;
}

/** What the tools need. They get the part of it that the operator grants. */
export interface Capabilities {
  /** Paths in the cell. `.` means whatever is granted. */
  read?: readonly string[];
  /** As `read`, which it includes. */
  write?: readonly string[];
  /** Rules of the form `METHOD[,METHOD] scheme://host[:port]/path`. */
  http?: readonly string[];
  /** Names in `process.env`, or `*`. */
  env?: readonly string[];
  secrets?: readonly Secret[];
}

export interface Manifest {
  tools: { name: string; description: string; effect: Effect; input_schema: object; output_schema?: object }[];
  capabilities: Capabilities;
}

/** A group of tools as the host sees it. */
export interface Component {
  /** Every tool with its schemas, and the capabilities. */
  manifest(): Manifest;
  /** Runs a tool. Only the host checks arguments against a plain JSON Schema. */
  call(name: string, args?: object): Promise<Part[]>;
}

/** Lists the tools by name and declares what they need. Make it the default export of the entry file. */
export function component(declaration: { tools: Record<string, Tool> } & Capabilities): Component;

/** One piece of a result. Return one, or an array of them. */
export class Part {
  private constructor();
  readonly type: "text" | "json" | "binary" | "resource";
  /** Of a text or JSON part, or a resource that holds text. */
  readonly text?: string;
  /** Of a binary part, or a resource that holds bytes. */
  readonly data?: Uint8Array;
  readonly mimeType?: string;
  readonly uri?: string;

  static text(text: string): Part;
  /** Only an object can be a structured result, so any other value becomes a text part. */
  static json(value: unknown): Part;
  /** An image, a sound or other bytes. */
  static binary(mimeType: string, data: Uint8Array | ArrayBuffer): Part;
  /** A document that has an address of its own. */
  static resource(uri: string, mimeType: string, contents: string | Uint8Array | ArrayBuffer): Part;
}

export interface FailureOptions {
  /** A short name of the tool's own choosing, such as `not_found`. */
  kind?: string;
  /** Whether the same call may succeed later. */
  retryable?: boolean;
  cause?: unknown;
}

/** A failure that the tool expects. The caller gets its message, and no stack. */
export class Failure extends Error {
  constructor(message: string, options?: FailureOptions);
  kind: string | undefined;
  retryable: boolean;
}

export type Level = "debug" | "info" | "warn" | "error";

/** What the host tells a running call, and what the call can tell the host. */
export const context: {
  /** The id of this call in the audit record. */
  callId(): string;
  /** The key that the caller gave, if any. It is the same on every attempt. */
  idempotencyKey(): string | undefined;
  /** 1 on the first run, counting up when the call is retried under its key. */
  attempt(): number;
  /** Who made the call. */
  caller(): string;
  /** Writes a line to the operator's log. The model does not see it. */
  log(level: Level, message: string): void;
  /** Says how far the call has come. `done` must grow from one report to the next. */
  progress(done: number, total?: number, message?: string): void;
};

/** Gives the response if its status is 2xx, and otherwise throws a `Failure` of a kind such as `http_404`. */
export function success(response: Response | Promise<Response>): Promise<Response>;
