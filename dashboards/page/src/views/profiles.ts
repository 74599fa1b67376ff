import type { Flame } from "tern/v1/dashboard";

import { apiUrl, ask, requestRender } from "../api";
import { choose, parameter } from "../choices";
import { h, setText } from "../dom";
import { sentence } from "../format";
import { button, notes, notice, Panel } from "../parts";
import { isFile, type State, type View } from "../store";
import { FlameGraph } from "./flame";

const HEAP = { kind: "heap", label: "Heap", seconds: 0, meaning: "Memory in use, by where it was allocated." };
const KINDS = [
  HEAP,
  { kind: "allocs", label: "Allocations", seconds: 0, meaning: "All that was allocated since the start." },
  { kind: "cpu", label: "CPU", seconds: 5, meaning: "Where every thread spends its CPU time." },
  { kind: "goroutine", label: "Goroutines", seconds: 0, meaning: "Where each goroutine is now." },
  { kind: "block", label: "Blocking", seconds: 5, meaning: "Time spent waiting for channels and locks." },
  { kind: "mutex", label: "Locks", seconds: 5, meaning: "Time that others waited for a lock, by who held it." },
];

export class Profiles implements View {
  private readonly tabs = KINDS.map(({ kind, label }) => ({
    kind,
    element: button(label, () => {
      choose({ kind });
    }),
  }));
  private readonly search = h("input", {
    type: "search",
    placeholder: "Search functions",
    ariaLabel: "Search functions",
  });
  private readonly download = h("a", { className: "button", hidden: true }, "Download pprof");
  private readonly take = button(
    "",
    () => {
      this.takes.set(this.chosen().kind, (this.takes.get(this.chosen().kind) ?? 0) + 1);
      requestRender();
    },
    "primary",
  );
  private readonly panel = new Panel();
  /** Nothing is recorded until the reader asks: the first profile costs the service memory. */
  private readonly takes = new Map<string, number>();
  private readonly taken = new Map<string, Flame>();
  private graph: FlameGraph | undefined;

  readonly element = h(
    "section",
    { className: "card", ariaLabel: "Profiles" },
    h(
      "div",
      { className: "toolbar" },
      h("div", { className: "segments", role: "group", ariaLabel: "Kind" }, ...this.tabs.map(({ element }) => element)),
      this.search,
      this.download,
      this.take,
    ),
    this.panel.element,
    h(
      "p",
      { className: "remark" },
      "For go tool pprof and execution traces: ",
      h("a", { href: apiUrl("debug/pprof/") }, "/debug/pprof/"),
    ),
  );

  constructor() {
    this.search.oninput = () => {
      choose({ search: this.search.value }, false);
    };
  }

  render({ health }: State): void {
    const { kind, seconds, meaning } = this.chosen();
    const round = this.takes.get(kind);
    for (const tab of this.tabs) tab.element.ariaPressed = String(tab.kind === kind);
    if (this.search.value !== parameter("search")) this.search.value = parameter("search");
    setText(this.take, seconds > 0 ? `Record ${seconds} s` : "Take profile");
    this.take.hidden = isFile(health);
    if (!round) {
      this.panel.show([kind, isFile(health)], () => {
        this.download.hidden = true;
        return [notice(isFile(health) ? "Profiles need a running service." : meaning)];
      });
      return;
    }
    this.panel.load(
      [kind, round],
      seconds > 0 ? `Recording for ${seconds} seconds…` : "Taking the profile…",
      async (options) => {
        this.download.hidden = true;
        const key = `${kind} ${round}`;
        const flame = this.taken.get(key) ?? (await ask<Flame>("flame", { kind, seconds }, options));
        this.taken.delete(`${kind} ${round - 1}`);
        this.taken.set(key, flame);
        return this.show(kind, flame);
      },
    );
    this.graph?.search(parameter("search"));
  }

  private chosen(): typeof HEAP {
    return KINDS.find(({ kind }) => kind === parameter("kind")) ?? HEAP;
  }

  private show(kind: string, flame: Flame): HTMLElement[] {
    const file = Uint8Array.from(atob(flame.pprof_base64), (character) => character.charCodeAt(0));
    URL.revokeObjectURL(this.download.href);
    Object.assign(this.download, {
      href: URL.createObjectURL(new Blob([file])),
      download: `${kind}.pb.gz`,
      hidden: false,
    });
    this.graph = flame.total > 0 ? new FlameGraph(flame) : undefined;
    this.graph?.search(parameter("search"));
    return [
      this.graph?.element ?? notice("The profile is empty: nothing of this kind was sampled."),
      ...notes(flame.notes.map(sentence)),
    ];
  }
}
