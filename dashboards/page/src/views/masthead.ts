import { chosenRange, parameter, RANGES, urlWith } from "../choices";
import { h, setText } from "../dom";
import { span } from "../format";
import { healthOf } from "../health";
import type { State, View } from "../store";

export interface Actions {
  rangeChanged(): void;
  togglePause(): void;
}

/** Which service this is, whether its data is current, and the controls. It stays in view. */
export class Masthead implements View {
  readonly element: HTMLElement;
  private readonly name = h("h1", {}, "Tern");
  private readonly details = h("p", { className: "note" });
  private readonly status = h("span", { className: "status", role: "status" });
  private readonly picker = h("select", { ariaLabel: "Target", hidden: true });
  private readonly pause = h("button", { className: "pause" });
  private readonly profiles = h("a", { className: "profiles" }, "Profiles");
  private readonly ranges: { button: HTMLElement; length: number }[];
  // Only the cause is announced, since the headline changes every second.
  private readonly headline = h("strong");
  private readonly cause = h("span", { role: "alert" });
  private readonly alert = h("div", { className: "alert", hidden: true }, this.headline, this.cause);

  constructor(actions: Actions) {
    this.ranges = [...RANGES].map(([label, length]) => {
      const onclick = () => {
        history.replaceState(null, "", urlWith("range", label));
        actions.rangeChanged();
      };
      return { button: h("button", { onclick }, label), length };
    });
    this.pause.onclick = () => {
      actions.togglePause();
    };
    this.picker.onchange = () => {
      location.assign(urlWith("target", this.picker.value));
    };
    const ranges = this.ranges.map(({ button }) => button);
    this.element = h(
      "header",
      { className: "masthead" },
      h(
        "div",
        { className: "bar" },
        h("img", { src: "icon.svg", alt: "Tern", width: 32, height: 32 }),
        h("div", { className: "identity" }, h("div", {}, this.name, this.status), this.details),
        h(
          "div",
          { className: "controls" },
          this.profiles,
          this.picker,
          h("div", { className: "segments", role: "group", ariaLabel: "Time range" }, ...ranges),
          this.pause,
        ),
      ),
      this.alert,
    );
  }

  render(state: State): void {
    const { kind, label, alert } = healthOf(state);
    const process = state.target?.process;
    const name = process?.name ?? state.target?.name ?? "Tern";
    const uptime = span(state.history.samples.at(-1)?.uptime_ns ?? 0);
    setText(this.name, name);
    setText(this.details, process ? `pid ${process.pid} on ${process.host} · up ${uptime}` : "");
    setText(this.status, label);
    setText(this.headline, alert?.headline ?? "");
    setText(this.cause, alert?.cause ?? "");
    this.alert.hidden = !alert;
    document.body.dataset.health = kind;
    document.title = `${kind === "live" ? "" : `[${label}] `}${name} · Tern`;

    setText(this.pause, state.paused ? "Resume" : "Pause");
    for (const { button, length } of this.ranges) button.ariaPressed = String(length === chosenRange());
    const token = encodeURIComponent(parameter("token"));
    this.profiles.href = `./t/${state.target?.path_name ?? ""}/debug/pprof/?token=${token}`;
    this.profiles.hidden = !state.target;
    this.renderPicker(state);
  }

  private renderPicker({ targets, target }: State): void {
    this.picker.hidden = targets.length < 2;
    this.picker.length = targets.length;
    targets.forEach(({ name, process, link }, i) => {
      const option = this.picker.options[i];
      if (!option) return;
      setText(option, `${process ? `${process.name} · ` : ""}${name}${link === "LINK_UP" ? "" : " (down)"}`);
      option.value = name;
      option.defaultSelected = name === target?.name;
    });
  }
}
