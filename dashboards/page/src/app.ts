import "uplot/dist/uPlot.min.css";
import "./app.css";
import "./views.css";

import type { FleetHealth, Health } from "tern/v1/dashboard";

import { Poll } from "./api";
import { parameter } from "./choices";
import { h } from "./dom";
import { isFile, type State, type View } from "./store";
import { Subscription } from "./subscription";
import { Timeline } from "./timeline";
import { Cycles } from "./views/cycles";
import { Fleet } from "./views/fleet";
import { Goroutines } from "./views/goroutines";
import { Masthead } from "./views/masthead";
import { Memory } from "./views/memory";
import { Overview } from "./views/overview";
import { Profiles } from "./views/profiles";
import { Tuning } from "./views/tuning";

/** Staleness has to show even when nothing arrives. */
const REFRESH_MS = 500;
const VIEWS = new Map<string, new () => View>(
  Object.entries({ Overview, Cycles, Memory, Profiles, Goroutines, Tuning, Fleet }),
);

const timeline = new Timeline();
const fleet = new Poll<FleetHealth>("fleet");
const opened = new Map<string, View>();
const main = h("main");
const masthead = new Masthead([...VIEWS.keys()], () => {
  timeline.togglePause();
  render();
});
let health: Health | undefined;

function chosenView(): string {
  const named = [...VIEWS.keys()].find((name) => name.toLowerCase() === parameter("view"));
  if (named) return named;
  if (subscription.outage === "unknown target") return "Fleet";
  return isFile(health) && health?.snapshots.length ? "Memory" : "Overview";
}

function render(): void {
  const name = chosenView();
  const view = opened.get(name) ?? new (VIEWS.get(name) ?? Overview)();
  opened.set(name, view);
  if (view.element.parentNode !== main) main.replaceChildren(view.element);
  main.dataset.view = name;
  const { outage, silence } = subscription;
  const state: State = {
    history: timeline.history,
    period: timeline.period(),
    health,
    fleet,
    outage,
    silence,
    paused: timeline.paused,
  };
  masthead.render(state, name);
  view.render(state);
}

const subscription = new Subscription((feed) => {
  health = feed.health;
  timeline.receive(feed);
  render();
});

document.body.append(masthead.element, main);
addEventListener("popstate", render);
addEventListener("render", render);
setInterval(render, REFRESH_MS);
render();
