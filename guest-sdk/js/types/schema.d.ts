/** A schema of zod 4.2 or later, or of another library that has Standard Schema and Standard JSON Schema. */
export interface LibrarySchema<Input = unknown, Output = Input> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Checked<Output> | Promise<Checked<Output>>;
    readonly jsonSchema: Record<"input" | "output", (options: ConvertOptions) => Record<string, unknown>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

export interface ConvertOptions {
  readonly target: "draft-2020-12";
  readonly libraryOptions?: Record<string, unknown>;
}

export type Checked<T> = { readonly value: T; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

export interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

/** A plain JSON Schema of an object. */
export interface JsonSchema {
  readonly type: "object";
  readonly [keyword: string]: unknown;
}

export type Schema = LibrarySchema | JsonSchema;

/** What `run` receives. The top-level defaults of a plain schema are filled in. */
export type Arguments<S> =
  S extends LibrarySchema<unknown, infer Output>
    ? Output
    : S extends JsonSchema
      ? Fields<S, RequiredKeys<S> | DefaultKeys<S>>
      : Record<string, never>;

/** What `run` returns to fit an output schema. */
export type Structured<S> = S extends LibrarySchema<infer Input, unknown> ? Input : FromJson<S>;

/** The type that a plain schema describes. `$ref`, `allOf` and conditions give `unknown`. */
export type FromJson<S> = S extends { const: infer Value }
  ? Value
  : S extends { enum: readonly (infer Value)[] }
    ? Value
    : S extends { anyOf: readonly (infer Case)[] } | { oneOf: readonly (infer Case)[] }
      ? FromJson<Case>
      : S extends { type: readonly (infer Name)[] }
        ? Named<Name, S>
        : S extends { type: infer Name }
          ? Named<Name, S>
          : unknown;

type Named<Name, S> = Name extends "string"
  ? string
  : Name extends "number" | "integer"
    ? number
    : Name extends "boolean"
      ? boolean
      : Name extends "null"
        ? null
        : Name extends "array"
          ? (S extends { items: infer Item } ? FromJson<Item> : unknown)[]
          : Name extends "object"
            ? Fields<S, RequiredKeys<S>>
            : unknown;

type Fields<S, Present> = S extends { properties: infer P }
  ? { -readonly [K in keyof P & Present]: FromJson<P[K]> } & {
      -readonly [K in Exclude<keyof P, Present>]?: FromJson<P[K]>;
    }
  : Record<string, S extends { additionalProperties: infer Rest } ? FromJson<Rest> : unknown>;

type RequiredKeys<S> = S extends { required: readonly (infer Key)[] } ? Key : never;

type DefaultKeys<S> = S extends { properties: infer P }
  ? { [K in keyof P]: P[K] extends { default: unknown } ? K : never }[keyof P]
  : never;
