import type { Finding } from "tern/v1/analysis";
import type { Flame, LedgerTable, SizeClass } from "tern/v1/dashboard";
import type { HeapDiff, HeapReport, WhyReport } from "tern/v1/snapshot";

import { ask, Poll } from "../api";
import { choose, link, parameter } from "../choices";
import { h } from "../dom";
import { bytes, change, clock, count, MILLISECOND, short, span } from "../format";
import { card, meter, notes, notice, OnDemand, Panel, prose, setOptions, table } from "../parts";
import { isFile, type State, type View } from "../store";
import { ledgerChart } from "./charts";
import { ExamineButton } from "./examine";
import { pathsOf } from "./paths";
import { evidenceLink } from "./verdict";

const LEDGER_AGE_MS = 2000;

function findingItem(finding: Finding): HTMLElement {
  return h(
    "li",
    { className: finding.severity === "CRITICAL" ? "critical" : "warning" },
    h("strong", {}, finding.summary),
    ...finding.evidence.map((line) => h("p", { className: "remark" }, line)),
    h("p", {}, ...prose(`${finding.next_step} `), evidenceLink(finding)),
  );
}

function typeLink(name: string): HTMLElement {
  return link({ type: name }, h("code", {}, name));
}

function typesOf({ types, notes: remarks }: HeapReport): HTMLElement[] {
  if (types.length === 0) return [notice("The heap has no live object.")];
  const most = Math.max(...types.map((type) => type.retained_bytes));
  return [
    table(
      [
        { title: "Type", cell: (type) => typeLink(type.name), className: "wide" },
        { title: "Objects", cell: (type) => count(type.count), className: "secondary" },
        { title: "Own", help: "The objects themselves", cell: (type) => bytes(type.bytes), className: "secondary" },
        { title: "Retained", help: "What would be freed without them", cell: (type) => bytes(type.retained_bytes) },
        { title: "", cell: (type) => meter(type.retained_bytes / most), className: "gauge detail" },
      ],
      types,
    ),
    ...notes(remarks),
  ];
}

function changesOf({ types, interval_ns, bytes_growth, notes: remarks }: HeapDiff): HTMLElement[] {
  if (types.length === 0) return [notice("Nothing changed between the two snapshots.")];
  return [
    h("p", { className: "lead" }, `${change(bytes_growth, bytes)} in ${span(Math.abs(interval_ns))}`),
    table(
      [
        { title: "Type", cell: (type) => typeLink(type.name), className: "wide" },
        { title: "Held by", cell: (type) => h("code", {}, type.holder?.root ?? ""), className: "wide detail" },
        { title: "Objects", cell: (type) => change(type.count_growth, count), className: "secondary" },
        { title: "Growth", cell: (type) => change(type.bytes_growth, bytes) },
      ],
      types,
    ),
    ...notes(remarks),
  ];
}

function sizesOf({ size_classes: classes, notes: remarks }: Flame): HTMLElement[] {
  if (classes.length === 0) return [notice("Too little is in use to have been sampled."), ...notes(remarks)];
  const total = (each: SizeClass) => each.managed_bytes + each.malloc_bytes;
  const most = Math.max(...classes.map(total));
  return [
    table(
      [
        { title: "Size", cell: (each) => short(bytes(each.size)) },
        { title: "Managed", cell: (each) => bytes(each.managed_bytes) },
        { title: "malloc", cell: (each) => bytes(each.malloc_bytes) },
        { title: "", cell: (each) => meter(total(each) / most), className: "gauge" },
      ],
      classes,
    ),
  ];
}

/** Chooses one of the server's snapshots, by the time when it was taken. */
class SnapshotPicker {
  readonly element: HTMLSelectElement;

  constructor(
    private readonly name: "snapshot" | "before",
    label: string,
    private readonly none: string,
    private readonly prefix: string,
  ) {
    this.element = h("select", { ariaLabel: label });
    this.element.onchange = () => {
      choose({ [name]: this.element.value });
    };
  }

  render(snapshots: number[]): void {
    this.element.hidden = snapshots.length < 2;
    const taken = snapshots.map((id): [string, string] => [String(id), this.prefix + clock(id * MILLISECOND)]);
    setOptions(this.element, [["", this.none], ...taken]);
    if (document.activeElement !== this.element) this.element.value = parameter(this.name);
  }
}

export class Memory implements View {
  private readonly chart = ledgerChart();
  private readonly rows = new Poll<LedgerTable>("ledger");
  private readonly examine = new ExamineButton();
  private readonly pickers = [
    new SnapshotPicker("snapshot", "Snapshot", "Latest", ""),
    new SnapshotPicker("before", "Compare with", "Compare with…", "Since "),
  ];
  private readonly ledger = new Panel();
  private readonly findings = new Panel();
  private readonly types = new Panel();
  private readonly paths = new Panel();
  private readonly sizes = new OnDemand(
    {
      title: "Size classes",
      action: "Estimate",
      hint: "How much is in use of each size, as the heap profile estimates it.",
      waiting: "Reading the heap profile…",
    },
    async (options) => sizesOf(await ask("flame", { kind: "heap" }, options)),
  );
  private readonly pathCard = card("Paths from the roots", "", this.paths.element);
  private shownType = "";

  readonly element = h(
    "div",
    { className: "stacked" },
    h(
      "div",
      { className: "split" },
      this.chart.element,
      card("Ledger", "now; the rows add up to the resident size", this.ledger.element),
    ),
    this.findings.element,
    h(
      "div",
      { className: "halves" },
      card(
        "Types",
        h("span", { className: "actions" }, ...this.pickers.map(({ element }) => element), this.examine.element),
        this.types.element,
      ),
      this.pathCard,
    ),
    this.sizes.element,
  );

  render(state: State): void {
    const { health } = state;
    if (!health) return;
    this.chart.render(state);
    this.examine.render(state);
    for (const picker of this.pickers) picker.render(health.snapshots);

    const rows = this.rows.read(LEDGER_AGE_MS)?.rows ?? [];
    this.ledger.show(rows, () =>
      rows.flatMap((row) => [
        h("span", { title: row.meaning }, row.name),
        h("b", {}, (row.bytes < 0 ? "−" : "") + bytes(Math.abs(row.bytes))),
      ]),
    );

    const findings = health.diagnosis?.findings ?? [];
    this.findings.element.hidden = findings.length === 0;
    this.findings.show(findings, () => [
      card("Findings", "the worst first", h("ul", { className: "findings" }, ...findings.map(findingItem))),
    ]);

    this.renderSnapshot(parameter("snapshot") || health.snapshots.at(-1), isFile(health));
    this.sizes.render(isFile(health));
  }

  private renderSnapshot(snapshot: string | number | undefined, saved: boolean): void {
    const [before, type] = [parameter("before"), parameter("type")];
    if (!snapshot) {
      const hint = saved
        ? "A recording has no snapshot. `tern postmortem` lists the types that it sampled."
        : "Examine the heap to see which types take the memory, and what holds them.";
      this.types.show(null, () => [notice(hint)]);
    } else {
      this.types.load([snapshot, before], undefined, async (options) =>
        before
          ? changesOf(await ask("diff", { snapshot, before }, options))
          : typesOf(await ask("heap", { snapshot }, options)),
      );
    }
    if (!snapshot || !type) {
      this.paths.show(null, () => [notice("Click a type to see what keeps it alive.")]);
      return;
    }
    this.paths.load([snapshot, type], undefined, async (options) => {
      const report = await ask<WhyReport>("why", { snapshot, type }, options);
      if (type !== this.shownType)
        setTimeout(() => {
          this.pathCard.scrollIntoView({ block: "nearest" });
        });
      this.shownType = type;
      return pathsOf(report);
    });
  }
}
