import { link } from "../choices";
import { h, setText } from "../dom";
import { clock, MILLISECOND, plural } from "../format";
import { notice, Panel, prose } from "../parts";
import { isFile, type State, type View } from "../store";
import { allocationChart, cpuChart, heapChart } from "./charts";
import { CycleTable, NUMBER, SIZES, TIMES } from "./cycle_table";
import { ExamineButton } from "./examine";
import { Tiles } from "./tiles";
import { evidenceLink, toneOf, unexplainedGrowth, verdictOf } from "./verdict";

class Verdict implements View {
  private readonly sentence = h("strong");
  private readonly basis = new Panel();
  private readonly links = new Panel();
  private readonly examine = new ExamineButton();
  readonly element = h(
    "section",
    { ariaLabel: "Verdict" },
    h("i", { className: "sign" }),
    h("div", { className: "words" }, this.sentence, this.basis.element),
    this.links.element,
    this.examine.element,
  );

  render(state: State): void {
    const { health } = state;
    const findings = health?.diagnosis?.findings ?? [];
    const examined = health?.snapshots.at(-1);
    this.element.className = `card verdict ${toneOf(health)}`;
    setText(this.sentence, verdictOf(health));
    let basis = examined
      ? `The heap was examined at ${clock(examined * MILLISECOND)}.`
      : "By its cycles and samples. Examine the heap to look for leaks.";
    if (unexplainedGrowth(health)) basis = "It may be warming up, or leaking. Examine the heap to see what holds it.";
    basis = findings[0]?.next_step ?? (isFile(health) ? "" : basis);
    this.basis.show(basis, () => prose(basis));
    const worst = findings[0];
    this.links.show([worst?.kind, worst?.type, findings.length], () => [
      ...(worst ? [evidenceLink(worst)] : []),
      ...(findings.length > 1 ? [link({ view: "memory" }, `All ${plural(findings.length, "finding")}`)] : []),
    ]);
    this.examine.render(state);
  }
}

export class Overview implements View {
  private readonly parts: View[] = [
    new Verdict(),
    new Tiles(),
    heapChart(),
    cpuChart(),
    allocationChart(),
    new CycleTable([NUMBER, ...TIMES, ...SIZES]),
  ];
  private readonly grid = h("div", { className: "overview" }, ...this.parts.map((part) => part.element));
  private readonly empty = notice(
    "Nothing has come from this target yet. Its charts appear here as soon as its agent answers.",
  );
  readonly element = h("div", {}, this.empty, this.grid);

  render(state: State): void {
    this.grid.hidden = !state.health?.sample;
    this.empty.hidden = !this.grid.hidden || (!state.health && !state.outage);
    for (const part of this.parts) part.render(state);
  }
}
