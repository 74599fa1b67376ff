import type { Flame } from "tern/v1/dashboard";

import { h, setText } from "../dom";
import { bytes, count, duration, percent } from "../format";

const ROW = 20;
const HUES = 6;
const NARROWEST_LABEL = 36;

interface Box {
  readonly name: string;
  readonly depth: number;
  readonly start: number;
  readonly value: number;
  readonly element: HTMLElement;
}

/** Functions of one namespace share a colour. */
function hueOf(name: string): number {
  let hash = 0;
  for (const character of name.split("::", 1)[0] ?? "") hash = (hash * 31 + character.charCodeAt(0)) % 9973;
  return hash % HUES;
}

/** Callers above their callees, each as wide as its share. A click makes a frame the full width. */
export class FlameGraph {
  private readonly reading = h("p", { className: "reading" });
  private readonly graph = h("div", { className: "flame" });
  readonly element = h("div", {}, this.reading, this.graph);
  private readonly boxes: Box[] = [];
  private readonly format: (value: number) => string;
  private summary = "";
  private searched: string | undefined;

  constructor(private readonly flame: Flame) {
    this.format = flame.unit === "bytes" ? bytes : flame.unit === "nanoseconds" ? duration : count;
    const nextStart = [0];
    const all = { name: "all", depth: 0, value: flame.total };
    const nodes = flame.nodes.map(({ name, depth, value }) => ({
      name: flame.names[name] ?? "",
      depth: depth + 1,
      value,
    }));
    for (const node of [all, ...nodes]) {
      const start = nextStart[node.depth] ?? 0;
      nextStart[node.depth] = start + node.value;
      nextStart[node.depth + 1] = start;
      this.add({ ...node, start, element: h("button", { className: `hue${hueOf(node.name)}` }, node.name) });
    }
    this.graph.style.height = `${ROW * (nextStart.length - 1)}px`;
    this.graph.onpointerleave = () => {
      setText(this.reading, this.summary);
    };
    if (this.boxes[0]) this.focus(this.boxes[0]);
  }

  search(text: string): void {
    if (text === this.searched) return;
    this.searched = text;
    let [matched, countedUpTo] = [0, 0];
    for (const { name, start, value, element, depth } of this.boxes) {
      const matches = text !== "" && depth > 0 && name.toLowerCase().includes(text.toLowerCase());
      element.classList.toggle("match", matches);
      // A match inside another is counted already.
      if (matches && start >= countedUpTo) [matched, countedUpTo] = [matched + value, start + value];
    }
    this.graph.classList.toggle("searching", text !== "");
    this.summary = text
      ? `Matched ${this.share(matched)}`
      : `${this.format(this.flame.total)} in all. Click a frame to widen it.`;
    setText(this.reading, this.summary);
  }

  private share(value: number): string {
    return `${this.format(value)}, ${percent(value / this.flame.total)}`;
  }

  private add(box: Box): void {
    const { element } = box;
    element.style.top = `${ROW * box.depth}px`;
    element.onclick = () => {
      this.focus(box);
    };
    element.onpointerenter = element.onfocus = () => {
      setText(this.reading, `${this.share(box.value)} · ${box.name}`);
    };
    this.boxes.push(box);
    this.graph.append(element);
  }

  private focus(chosen: Box): void {
    for (const { start, value, depth, element } of this.boxes) {
      const left = Math.max((start - chosen.start) / chosen.value, 0);
      const right = Math.min((start + value - chosen.start) / chosen.value, 1);
      element.hidden = right <= left;
      element.classList.toggle("above", depth < chosen.depth);
      element.classList.toggle("slim", (right - left) * innerWidth < NARROWEST_LABEL);
      element.style.left = `${100 * left}%`;
      element.style.width = `${100 * (right - left)}%`;
    }
  }
}
