// A dosing course: a lane of doses for each schedule and drug, over the curves, on one axis of days.
import { MARGIN, VERMILION, canvas, legend, lineChart, linear, ticks, widthOf } from "./charts.js";
import { $, fill, html, number, svg } from "./page.js";

const LANE = 20,
  OWN_LANE = 42,
  TITLE = 19,
  DECADES = 3;
const power = (exponent) =>
  exponent ? ["10", svg("tspan", { dy: -5, "font-size": 9 }, number(exponent))] : "1";

/** `edit` has add(day, drug), move(row, day, drug, dose) and done(). */
export function drawLanes(run, arms, lastDay, edit) {
  const width = widthOf($("#lanes")),
    x = linear(0, lastDay, MARGIN.left, width - MARGIN.right);
  const marks = [],
    grain = run.treat_days > 14 ? 1 : 1 / 24;
  const dayAt = (event) => {
    const day = linear(
      MARGIN.left,
      width - MARGIN.right,
      0,
      lastDay,
    )(event.clientX - $("#lanes").getBoundingClientRect().left);
    return Math.max(0, Math.min(Math.round(day / grain), Math.ceil(run.treat_days / grain) - 1)) * grain;
  };
  let top = 0;
  for (const arm of arms) {
    const own = arm.key === "yours",
      height = own ? OWN_LANE : LANE;
    marks.push(svg("text", { class: "strong", x: MARGIN.left, y: top + 14, "font-weight": 600 }, arm.name));
    top += TITLE;
    const gaps = arm.schedule.slice(1).map((row, i) => Math.abs(row.hour - arm.schedule[i].hour) / 24),
      closest = Math.max(1, Math.min(...gaps));
    for (const drug of run.drugs) {
      const { label, unit } = run.doses[drug],
        floor = top + height,
        perDose = (height - 4) / run.max_dose[drug];
      const lane = {
        x: x(0) - 5,
        y: top,
        width: x(run.treat_days) - x(0) + 5,
        height,
        rx: 3,
        fill: own ? "#fdf4e0" : "#f4f6f8",
      };
      marks.push(
        svg("rect", own ? { ...lane, class: "lane", click: (event) => edit.add(dayAt(event), drug) } : lane),
        svg(
          "text",
          { x: MARGIN.left - 9, y: floor - height / 2 + 4, "text-anchor": "end" },
          label.length > 6 ? (drug.length > 6 ? `${drug.slice(0, 4)}…` : drug) : label,
        ),
      );
      for (const row of arm.schedule.filter(
        (each) => each.doses[drug] > 0 && each.hour >= 0 && each.hour < 24 * run.treat_days,
      )) {
        const dose = row.doses[drug],
          at = x(row.hour / 24),
          size = Math.max(2, Math.min(height, dose * perDose));
        const broken = arm.broken?.some(
          (each) => Math.abs(each.hour - row.hour) < 1e-6 && each.drug === drug,
        );
        const half = Math.min(own ? 4 : 3, Math.max(0.5, (x(closest) - x(0)) * 0.45));
        const grab = (down) =>
          drag(
            down,
            (event) => {
              const wanted = dose + (down.clientY - event.clientY) / perDose;
              const day = Math.abs(event.clientX - down.clientX) < 4 ? row.hour / 24 : dayAt(event);
              const level = Math.abs(event.clientY - down.clientY) < 4;
              edit.move(row, day, drug, level ? dose : nearest(run.doses[drug], wanted));
            },
            edit.done,
          );
        marks.push(
          svg(
            "g",
            own ? { class: broken ? "dose broken" : "dose", pointerdown: grab } : {},
            svg("title", {}, `Day ${number(row.hour / 24)}: ${dose} ${unit} of ${label}`),
            own && svg("rect", { x: at - 6, y: top, width: 12, height, fill: "transparent" }),
            svg("rect", {
              x: at - half,
              y: floor - size,
              width: 2 * half,
              height: size,
              rx: 1,
              fill: broken ? VERMILION : arm.colour,
              stroke: broken ? "#000" : null,
            }),
            broken && svg("text", { class: "strong", x: at + 6, y: top + 12, "font-weight": 700 }, "!"),
          ),
        );
      }
      top = floor + 2;
    }
  }
  const said = arms.map(
    (arm) => `${arm.name}: days ${arm.schedule.map((row) => number(row.hour / 24)).join(", ") || "none"}`,
  );
  fill($("#lanes"), canvas(width, top + 6, `When doses are given. ${said.join(". ")}.`, marks));
}

/** The closest dose that can be drawn up. */
function nearest({ levels, step }, wanted) {
  if (!levels) return +(Math.max(0, Math.round(wanted / step)) * step).toFixed(6);
  return levels.reduce((best, each) => (Math.abs(each - wanted) < Math.abs(best - wanted) ? each : best), 0);
}

/** The window listens, since the mark that was grabbed is drawn anew at every move. */
function drag(down, move, done) {
  down.preventDefault();
  const stop = new AbortController(),
    until = { signal: stop.signal };
  addEventListener("pointermove", move, until);
  for (const end of ["pointerup", "pointercancel"])
    addEventListener(end, () => (stop.abort(), done()), until);
}

/** `state` is the name of one, or "" for what the goal is about. What spans decades gets a log scale. */
export function drawCurves(run, arms, lastDay, state) {
  const width = widthOf($("#curves")),
    { label = run.curve, unit } = run.quantities.find((each) => each.name === state) ?? {},
    name = unit ? `${label} (${unit})` : label;
  const series = arms
    .filter((arm) => arm.days)
    .map((arm) => ({ ...arm, x: arm.days, y: state ? arm.states[state] : arm.tumour }));
  if (!series.length) return fill($("#curves"));
  const values = series.flatMap((each) => each.y.filter((_, i) => each.x[i] <= lastDay));
  const bound = series[0].bounds[state],
    goal = !state && run.goal === "tumour",
    least = Math.min(...values),
    most = Math.max(...values, bound ?? -Infinity),
    logged = goal ? most > 100 * bound : most > 1e3 && least < most / 1e3 && least > -1;
  let yRange = [Math.min(0, least), most > 0 ? most * 1.05 : 1];
  if (logged) {
    const high = Math.ceil(Math.log10(most));
    yRange = [goal ? Math.floor(Math.log10(bound)) - 2 : high - 3 * DECADES, high];
    for (const each of series) each.y = each.y.map((value) => Math.log10(Math.max(value, 1e-300)));
  }
  const level = logged ? Math.log10(bound) : bound;
  fill(
    $("#curves"),
    html("h3", { style: "margin-top: .6rem" }, name, logged && " (log scale)"),
    legend(series),
    lineChart({
      width,
      height: 290,
      label: `${name} over the course, under each schedule`,
      series,
      xMax: lastDay,
      xTicks: ticks(0, lastDay, width / 60, lastDay > 20 && lastDay < 150 ? [1, 1.4, 2.8, 7, 14] : undefined),
      xTitle: "Day",
      yRange,
      yTicks: ticks(...yRange, 6).filter((tick) => !logged || Number.isInteger(tick)),
      yLabel: logged
        ? power
        : (tick) => tick.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }),
      extra: (x, y) =>
        Number.isFinite(level) && [
          goal
            ? svg("rect", {
                x: x(0),
                y: y(level),
                width: x(lastDay) - x(0),
                height: y(yRange[0]) - y(level),
                fill: "#009E73",
                opacity: 0.08,
              })
            : svg("path", { d: `M${x(0)} ${y(level)}H${x(lastDay)}`, stroke: VERMILION }),
          svg("text", { x: x(0) + 6, y: y(level) + 15 }, state ? "safety limit" : run.called),
        ],
    }),
  );
}

/** Each schedule's chance of being free of the goal's event, over all that the patient may truly be. */
export function drawSurvival(run, arms) {
  const width = widthOf($("#survival")),
    title = `The chance of no ${run.called} yet`;
  const series = arms
    .filter((arm) => arm.time)
    .map((arm) => ({
      ...arm,
      x: arm.time.days.flatMap((day) => [day, day]).slice(1),
      y: arm.time.event_free.flatMap((free) => [free, free]).slice(0, -1),
    }));
  fill(
    $("#survival"),
    html("h3", {}, title),
    legend(series),
    lineChart({
      width,
      height: 220,
      label: `${title}, under each schedule`,
      series,
      xMax: run.total_days,
      xTicks: ticks(0, run.total_days, width / 60),
      xTitle: "Day",
      yRange: [0, 1],
      yTicks: [0, 0.25, 0.5, 0.75, 1],
      yLabel: (tick) => `${100 * tick}%`,
    }),
  );
}
