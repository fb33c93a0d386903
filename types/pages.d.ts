// Names that the pages' JSDoc comments share. `make lint-web` writes build/api.d.ts from the OpenAPI document, so a
// route that changes breaks the check of every page that uses it.
import type { components, paths } from "../build/api";

type Get<Path> = Path extends keyof paths ? paths[Path]["get"] : never;
type Below<Prefix extends string, Path> = Path extends `${Prefix}${infer Rest}` ? Rest : never;

declare global {
  type Api = components["schemas"];
  type Route = Below<"/api/v1/", keyof paths>;
  type Analysis = Below<"runs/{run_id}/", Route>;
  type Question<Name extends string> = Get<`/api/v1/${Name}`> extends { parameters: { query?: infer Q } } ? Q : never;
  type Answer<Name extends string> =
    Get<`/api/v1/${Name}`> extends { responses: { 200: { content: { "application/json": infer A } } } } ? A : never;

  type Scope = import("../src/tracelens/web/core/scope.js").Scope;
  type Run = { id: string; info: Api["RunInfo"]; overview: Api["Overview"]; changes: EventTarget };
  type Child = Node | string | number | null | undefined | false | Child[];
  type Maybe = number | null | undefined;
  type Values = Record<string, string | number | boolean | null | undefined | (string | number)[]>;
}
