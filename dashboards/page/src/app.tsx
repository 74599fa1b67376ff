// The page is a function of its URL and of the server's feed. It is rendered anew whenever either changes.
import "uplot/dist/uPlot.min.css";
import "./app.css";
import "./views.css";

import { type FunctionComponent, render } from "preact";
import { useMemo } from "preact/hooks";
import type { Grant } from "tern/v1/dashboard";

import { Job, useAnswer } from "./api";
import { choose, parameter } from "./choices";
import { circumstancesOf } from "./freshness";
import { isFile, type State } from "./store";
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
const VIEWS: Record<string, FunctionComponent<{ state: State }>> = {
  Overview,
  Cycles,
  Memory,
  Profiles,
  Goroutines,
  Tuning,
  Fleet,
};

function chosenView({ outage, health }: State): string {
  const named = Object.keys(VIEWS).find((name) => name.toLowerCase() === parameter("view"));
  if (named) return named;
  if (outage === "unknown target") return "Fleet";
  return isFile(health) && health?.snapshots.length ? "Memory" : "Overview";
}

function Page(news: Omit<State, "readOnly">) {
  const grant = useAnswer<Grant>("access", {}, { after: [news.outage] });
  const state = { ...news, readOnly: grant.value?.control === false };
  useMemo(() => Job.forgetProblems(), [circumstancesOf(state)]);
  const name = chosenView(state);
  const View = VIEWS[name] ?? Overview;
  return (
    <>
      <Masthead state={state} views={Object.keys(VIEWS)} view={name} />
      <main data-view={name}>
        <View state={state} />
      </main>
    </>
  );
}

const timeline = new Timeline();
const root = document.body.appendChild(document.createElement("div"));

function update(): void {
  render(<Page {...timeline.read()} outage={subscription.outage} silence={subscription.silence} />, root);
}

const subscription = new Subscription((feed) => {
  timeline.receive(feed);
  // Without a target, a link would show whichever one a later server has first.
  const target = feed.health?.status?.path_name;
  if (target && !parameter("target")) choose({ target }, false);
  else update();
});

addEventListener("popstate", update);
addEventListener("render", update);
setInterval(update, REFRESH_MS);
update();
