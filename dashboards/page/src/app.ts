import "uplot/dist/uPlot.min.css";
import "./app.css";

import type { Feed } from "tern/v1/dashboard";

import { chosenRange } from "./choices";
import { extend, type History, latest, NO_HISTORY, type State, type View } from "./store";
import { Subscription } from "./subscription";
import { Masthead } from "./views/masthead";
import { Overview } from "./views/overview";

/** Staleness has to show even when nothing arrives. */
const REFRESH_MS = 500;

let lastFeed: Feed | undefined;
let received = NO_HISTORY;
let frozen: History | undefined;
let period = latest(received, chosenRange());

function render(): void {
  const targets = lastFeed?.targets ?? [];
  const state: State = {
    history: frozen ?? received,
    period,
    targets,
    target: targets.find(({ name }) => name === lastFeed?.target),
    outage: subscription.outage,
    silence: subscription.silence,
    paused: frozen !== undefined,
  };
  for (const view of views) view.render(state);
}

function reframe(): void {
  period = latest(frozen ?? received, chosenRange());
  render();
}

const views: View[] = [
  new Masthead({
    rangeChanged: reframe,
    togglePause() {
      frozen = frozen ? undefined : received;
      reframe();
    },
  }),
  new Overview(),
];

const subscription = new Subscription((feed) => {
  const before = received;
  lastFeed = feed;
  received = extend(received, feed);
  if (received === before || frozen) render();
  else reframe();
});

document.body.append(...views.map((view) => view.element));
setInterval(render, REFRESH_MS);
render();
