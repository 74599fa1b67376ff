// What the views are built from.
import { messageOf, requestRender } from "./api";
import { h, setText } from "./dom";

type Child = Node | string;

export function card(title: string, aside: Child, ...children: Child[]): HTMLElement {
  const side = typeof aside === "string" ? h("span", { className: "note" }, aside) : aside;
  return h("section", { className: "card", ariaLabel: title }, h("header", {}, h("h2", {}, title), side), ...children);
}

/** Text in which `backticks` mark code. */
export function prose(text: string): Child[] {
  return text.split("`").map((part, i) => (i % 2 === 1 ? h("code", {}, part) : part));
}

/** Stands where content would. */
export function notice(text: string, ...actions: Child[]): HTMLElement {
  return h("div", { className: "notice" }, h("p", {}, ...prose(text)), ...actions);
}

export function notes(lines: readonly string[]): HTMLElement[] {
  return lines.map((line) => h("p", { className: "remark" }, ...prose(line)));
}

export function button(label: string, onclick: () => void, className = ""): HTMLButtonElement {
  return h("button", { className, onclick }, label);
}

/** `share` is from 0 to 1. */
export function meter(share: number, className = ""): HTMLElement {
  const fill = h("i", { className });
  fill.style.width = `${100 * Math.min(Math.max(share, 0), 1) || 0}%`;
  return h("span", { className: "meter" }, fill);
}

export function limitMeter(share: number): HTMLElement {
  return meter(share, share > 0.9 ? "high" : "");
}

/** Changes the options in place, so that an open list stays open. */
export function setOptions(select: HTMLSelectElement, options: [value: string, label: string][]): void {
  select.length = options.length;
  options.forEach(([value, label], i) => {
    const option = select.options[i];
    if (!option) return;
    setText(option, label);
    option.value = value;
  });
}

export interface Column<Row> {
  readonly title: string;
  readonly help?: string;
  readonly cell: (row: Row) => Child | Child[];
  /** "words" aligns left, and "wide" wraps too; a narrow screen drops "detail" and then "secondary". */
  readonly className?: string;
}

export function headings<Row>(columns: readonly Column<Row>[]): HTMLElement {
  const cells = columns.map(({ title, help = "", className = "" }) =>
    h("th", { className, title: help, scope: "col" }, title),
  );
  return h("thead", {}, h("tr", {}, ...cells));
}

export function tableRow<Row>(columns: readonly Column<Row>[], row: Row): HTMLElement {
  return h("tr", {}, ...columns.map(({ cell, className = "" }) => h("td", { className }, ...[cell(row)].flat())));
}

export function table<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): HTMLElement {
  const body = h("tbody", {}, ...rows.map((row) => tableRow(columns, row)));
  return h("div", { className: "scroller", tabIndex: 0 }, h("table", {}, headings(columns), body));
}

/** Content that is made anew only when its key changes, with its waiting and error states. */
export class Panel {
  readonly element = h("div", { className: "panel" });
  private key: string | undefined;
  private loading: AbortController | undefined;

  show(key: unknown, build: () => Child[]): void {
    if (this.change(key)) this.element.replaceChildren(...build());
  }

  /** Without `waiting`, what is there stays until the answer comes. */
  load(key: unknown, waiting: string | undefined, build: (options: RequestInit) => Promise<Child[]>): void {
    if (!this.change(key)) return;
    const { signal } = (this.loading = new AbortController());
    this.element.ariaBusy = "true";
    if (waiting) this.element.replaceChildren(notice(waiting, h("progress")));
    const retry = button("Try again", () => {
      this.key = undefined;
      this.load(key, waiting, build);
    });
    void build({ signal })
      .catch((error: unknown) => [h("div", { className: "failure" }, notice(messageOf(error), retry))])
      .then((children) => {
        if (signal.aborted) return;
        this.element.ariaBusy = null;
        this.element.replaceChildren(...children);
      });
  }

  private change(key: unknown): boolean {
    if (JSON.stringify(key) === this.key) return false;
    this.key = JSON.stringify(key);
    this.loading?.abort();
    this.element.ariaBusy = null;
    return true;
  }
}

/** A card whose content costs the service something, and so is fetched only when its button is pressed. */
export class OnDemand {
  readonly element: HTMLElement;
  private readonly panel = new Panel();
  private readonly button: HTMLElement;
  private presses = 0;

  constructor(
    private readonly words: Record<"title" | "action" | "hint" | "waiting", string>,
    private readonly build: (options: RequestInit) => Promise<Child[]>,
  ) {
    this.button = button(words.action, () => {
      this.presses++;
      requestRender();
    });
    this.element = card(words.title, this.button, this.panel.element);
  }

  render(isFile: boolean): void {
    this.button.hidden = isFile;
    if (this.presses > 0) this.panel.load(this.presses, this.words.waiting, this.build);
    else this.panel.show(isFile, () => [notice(isFile ? "This needs a running service." : this.words.hint)]);
  }
}
