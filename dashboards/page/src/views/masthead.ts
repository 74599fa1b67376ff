import { choose, chosenRange, chosenZoom, link, NO_ZOOM, parameter, RANGES, urlWith } from "../choices";
import { h, setText } from "../dom";
import { span } from "../format";
import { freshnessOf } from "../health";
import { button, setOptions } from "../parts";
import { isFile, type State } from "../store";

const PICKER_AGE_MS = 15_000;

/** The URL of another target. What belongs to this one is left behind. */
export function targetUrl(target: string, view = parameter("view")): string {
  return urlWith({ ...NO_ZOOM, target, view, snapshot: "", before: "", type: "", gogc: "", memlimit: "" });
}

/** Which service this is, whether its data is current, and the controls. It stays in view. */
export class Masthead {
  readonly element: HTMLElement;
  private readonly name = h("h1", {}, "Tern");
  private readonly details = h("p", { className: "note" });
  private readonly status = h("span", { className: "status", role: "status" });
  private readonly picker = h("select", { ariaLabel: "Target", hidden: true });
  private readonly pause: HTMLElement;
  private readonly unzoom = button("Reset zoom", () => {
    choose(NO_ZOOM);
  });
  private readonly tabs: HTMLElement[];
  private readonly ranges = [...RANGES].map(([range, length]) => ({
    element: button(range, () => {
      choose({ ...NO_ZOOM, range }, false);
    }),
    length,
  }));
  // Only the cause is announced, since the headline changes every second.
  private readonly headline = h("strong");
  private readonly cause = h("span", { role: "alert" });
  private readonly alert = h("div", { className: "alert", hidden: true }, this.headline, this.cause);

  constructor(views: string[], togglePause: () => void) {
    this.tabs = views.map((view) => link({ view: view.toLowerCase() }, view));
    this.pause = button("Pause", togglePause, "pause");
    this.picker.onchange = () => {
      location.assign(targetUrl(this.picker.value));
    };
    const ranges = h(
      "div",
      { className: "segments", role: "group", ariaLabel: "Time range" },
      ...this.ranges.map(({ element }) => element),
    );
    this.element = h(
      "header",
      { className: "masthead" },
      h(
        "div",
        { className: "bar" },
        h("img", { src: "icon.svg", alt: "Tern", width: 32, height: 32 }),
        h("div", { className: "identity" }, h("div", {}, this.name, this.status), this.details),
        this.picker,
        h("nav", { ariaLabel: "Views" }, ...this.tabs),
        h("div", { className: "controls" }, ranges, this.unzoom, this.pause),
      ),
      this.alert,
    );
  }

  render(state: State, view: string): void {
    const { kind, label, alert } = freshnessOf(state);
    const { status, sample } = state.health ?? {};
    const process = status?.process;
    const name = process?.name ?? status?.name ?? "Tern";
    setText(this.name, name);
    setText(this.details, process ? `pid ${process.pid} on ${process.host} · up ${span(sample?.uptime_ns ?? 0)}` : "");
    setText(this.status, label);
    setText(this.headline, alert?.headline ?? "");
    setText(this.cause, alert?.cause ?? "");
    this.alert.hidden = !alert;
    document.body.dataset.health = kind;
    document.title = `${kind === "live" ? "" : `[${label}] `}${name} · Tern`;

    const zoomed = chosenZoom() !== undefined;
    setText(this.pause, state.paused ? "Resume" : "Pause");
    this.pause.hidden = (zoomed && !state.paused) || isFile(state.health);
    this.unzoom.hidden = !zoomed;
    for (const { element, length } of this.ranges) element.ariaPressed = String(!zoomed && length === chosenRange());
    for (const tab of this.tabs) tab.ariaCurrent = tab.textContent === view ? "page" : null;
    this.renderPicker(state);
  }

  private renderPicker({ fleet, health }: State): void {
    const targets = (fleet.read(PICKER_AGE_MS)?.targets ?? []).flatMap(({ status }) => status ?? []);
    this.picker.hidden = targets.length < 2;
    targets.sort((a, b) => a.path_name.localeCompare(b.path_name, "en", { numeric: true }));
    setOptions(
      this.picker,
      targets.map(({ path_name, process, link }) => [
        path_name,
        `${path_name}${process && process.name !== path_name ? ` · ${process.name}` : ""}${link === "LINK_DOWN" ? " (down)" : ""}`,
      ]),
    );
    for (const option of this.picker.options) option.defaultSelected = option.value === health?.status?.path_name;
  }
}
