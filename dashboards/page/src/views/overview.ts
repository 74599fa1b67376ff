import { h } from "../dom";
import type { State, View } from "../store";
import { allocationChart, cpuChart, heapChart } from "./charts";
import { CycleTable } from "./cycles";
import { Tiles } from "./tiles";

export class Overview implements View {
  private readonly parts: View[] = [new Tiles(), heapChart(), cpuChart(), allocationChart(), new CycleTable()];
  readonly element = h("main", { className: "overview" }, ...this.parts.map((part) => part.element));

  render(state: State): void {
    this.element.hidden = state.history.samples.length === 0;
    for (const part of this.parts) part.render(state);
  }
}
