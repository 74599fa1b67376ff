// What holds a type: its paths from the roots.
import type { HeapPath, PathStep, RootKind, WhyReport } from "tern/v1/snapshot";

import { h } from "../dom";
import { bytes, count, plural } from "../format";
import { notes, notice } from "../parts";

const ROOTS: Record<RootKind, string> = {
  ROOT_KIND_UNSPECIFIED: "root",
  ROOT_KIND_GLOBAL: "global",
  ROOT_KIND_GOROUTINE: "goroutine",
  ROOT_KIND_THREAD: "thread",
  ROOT_KIND_UNMANAGED: "unmanaged",
  ROOT_KIND_RUNTIME: "runtime",
  ROOT_KIND_UNREACHED_MALLOC: "lost malloc",
  ROOT_KIND_CYCLE: "cycle",
};

function stepItem(step: PathStep): HTMLElement {
  const remarks = [step.recursive && "links to its own kind", step.may_be_stale && "may be a stale pointer"];
  return h(
    "li",
    {},
    h(
      "span",
      {},
      h("code", { className: "edge", title: step.edge_type }, step.edge),
      h("code", {}, step.type),
      ...remarks.flatMap((text) => (text ? h("span", { className: "tag" }, text) : [])),
    ),
    h("span", { className: "note" }, `${count(step.count)} × · retains ${bytes(step.retained_bytes)}`),
  );
}

function pathList({ root_kind, root, steps }: HeapPath): HTMLElement {
  const first = h(
    "li",
    { className: "root" },
    h("span", {}, h("span", { className: "tag" }, ROOTS[root_kind]), h("code", {}, root)),
  );
  return h("ol", { className: "path" }, first, ...steps.map(stepItem));
}

export function pathsOf({ type, paths, omitted_paths, notes: remarks }: WhyReport): HTMLElement[] {
  if (!type || paths.length === 0) return [notice("No object of this type is in the snapshot.")];
  const site = type.site ? [h("p", { className: "remark" }, "Mostly allocated in ", h("code", {}, type.site))] : [];
  return [
    h(
      "p",
      { className: "lead" },
      h("code", {}, type.name),
      `: ${plural(type.count, "object")}, which retain ${bytes(type.retained_bytes)}`,
    ),
    ...site,
    ...paths.map(pathList),
    ...notes([...(omitted_paths > 0 ? [`${plural(omitted_paths, "smaller path")} left out.`] : []), ...remarks]),
  ];
}
