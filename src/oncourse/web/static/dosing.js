// The page of a dosing run: the patient, the schedules proposed, and the user's own.
import { BLUE, GREEN, GREY, ORANGE } from "./charts.js";
import { drawCurves, drawLanes, drawSurvival } from "./course.js";
import { blame, fieldsIn, short, valuesOf } from "./fields.js";
import { $, $$, ask, fill, html, number, onResize, percent, updater, warning, wireShared } from "./page.js";

const STYLES = {
  standard: { name: "Standard", colour: GREY, dash: "2 3" },
  plan: { name: "Planned", colour: GREEN, dash: "10 3 2 3" },
  controller: { name: "Controller", colour: BLUE },
  yours: { name: "Yours", colour: ORANGE, dash: "8 4" },
};
const RULE_COLOURS = ["#CC79A7", "#8C6D31", "#5E3C99", "#56B4E9"];
const run = await ask("run"),
  keys = [...run.arms, "yours"],
  SLOW = run.arms.slice(1);
Object.entries(run.rules).forEach(([key, { name }], k) => {
  STYLES[key] = { name, colour: RULE_COLOURS[k % RULE_COLOURS.length], dash: `${4 + 4 * k} 2` };
});

function amount(drug, dose) {
  const { unit, label } = run.doses[drug];
  return `${number(dose)}\u00a0${dose === 1 ? unit.replace(/(dose|period)s$/, "$1") : unit} of ${label}`;
}

const measured = fieldsIn($("#measured"), updateAll),
  [error] = fieldsIn($("#error"), updateAll),
  fields = [...measured, error];
const courses = {},
  failures = {};
/** The user's injections, in the order of the editor's rows. */
let schedule = [];

const updates = Object.fromEntries(
  keys.map((key) => [
    key,
    updater(
      $(`#arm-${key}`),
      async (outdated) => {
        const given = measured.filter((field) => field.value != null && !field.typical),
          question = { patient: valuesOf(given), uncertainty: error.value };
        const course = await (key === "yours"
          ? ask("simulate", { ...question, schedule })
          : ask("propose", { ...question, arm: key }));
        if (SLOW.includes(key) && outdated()) return;
        courses[key] = course;
        failures[key] = null;
        if (key === "standard") {
          blame(fields, {});
          const values = given.map(
            (field) =>
              `${field.label} = ${typeof field.value === "number" ? short(field.value) : field.value}`,
          );
          fill(
            $("#printed"),
            html("b", {}, "The patient. "),
            `${values.join("; ") || "Nothing measured"}. Measurement error: ${error.value ?? run.uncertainty}.`,
          );
        }
        show(key);
      },
      (refusal) => {
        courses[key] = null;
        failures[key] = refusal;
        if (key === "standard") refusal.message = blame(fields, refusal);
        show(key);
      },
    ),
  ]),
);

function updateAll() {
  for (const key of keys) {
    // Until it is worked out again, a slow arm's curve would be another patient's.
    if (SLOW.includes(key)) courses[key] = null;
    updates[key]();
  }
}

function show(key) {
  const course = courses[key],
    card = $(`#arm-${key}`),
    own = courses.yours;
  card.style.setProperty("--colour", STYLES[key].colour);
  const totals = course && run.drugs.map((drug) => amount(drug, course.totals[drug])).join(", ");
  const count = course && `${course.schedule.length} dose${course.schedule.length === 1 ? "" : "s"}`;
  fill(
    card,
    STYLES[key].name,
    html("b", {}, headline(course)),
    course && [
      html("span", { class: "note" }, `${count}: ${totals} in all`),
      course.exposure != null && html("span", { class: "note" }, `Exposure: ${number(course.exposure)}`),
      course.nadirs.map((each) => html("span", { class: "note" }, nadirInWords(each))),
      run.always.length > 0 &&
        html(
          "span",
          { class: course.breach > run.risk ? "says bad" : "note" },
          `Risk of a breach: ${percent(course.breach)}`,
        ),
      html("span", { class: "says bad" }, course.broken.length ? "Breaks a dose limit" : "\u00a0"),
    ],
  );
  if (key === "yours") markRows();
  else $(`[data-copy=${key}]`).disabled = !course;

  const failed = failures.standard
    ? [failures.standard.message]
    : keys
        .filter((each) => failures[each])
        .map(
          (each) => `${STYLES[each].name}: ${failures[each].errors?.[0]?.message ?? failures[each].message}`,
        );
  const unsafe = keys.filter((each) => run.always.length && courses[each]?.breach > run.risk);
  const broken = (own?.broken ?? []).map(({ hour, message }) => `Day ${number(hour / 24)}: ${message}`);
  fill(
    $("#problems"),
    [...failed, ...(courses.standard?.notes ?? [])].map((text) => warning(text)),
  );
  fill(
    $("#peek"),
    own
      ? `Yours: ${headline(own)} ${MEANING}${broken.length || unsafe.includes("yours") ? ", and a limit is broken" : ""}`
      : "No answer",
  );
  // What depends on the user's doses goes below the chart, which must not move while one is dragged.
  fill(
    $("#limits"),
    unsafe.length > 0 &&
      warning(
        `Over the ${percent(run.risk)} risk of breaking ${run.always.join(" or ")}: ${unsafe.map((each) => STYLES[each].name).join(", ")}.`,
      ),
    broken.length > 0 &&
      warning(`Your schedule breaks a limit. ${[...new Set(broken)].slice(0, 4).join(" ")}`),
  );
  fill(
    $("#doses"),
    keys
      .filter((each) => courses[each])
      .map((each) => html("p", {}, html("b", {}, `${STYLES[each].name}. `), inWords(courses[each].schedule))),
  );
  draw();
}

const MEANING =
  { time: `days before ${run.called}`, reward: "mean reward" }[run.goal] ?? `chance of ${run.called}`;

function headline(course) {
  if (course?.time)
    return course.time.median == null ? `>${number(run.total_days)}` : number(course.time.median);
  return course && run.goal === "reward" ? number(course.reward) : percent(course?.chance);
}

function nadirInWords({ name, condition, kind, median }) {
  const { label = name ?? condition, unit } = run.quantities.find((each) => each.name === name) ?? {};
  return `${label}, ${kind}: ${number(median)}${unit ? `\u00a0${unit}` : ""}`;
}

function inWords(rows) {
  const doses = (row) =>
    run.drugs
      .filter((drug) => row.doses[drug])
      .map((drug) => amount(drug, row.doses[drug]))
      .join(" + ");
  const days = Map.groupBy(rows, doses);
  const parts = [...days].map(
    ([given, when]) =>
      when.length > 40
        ? `${given}, ${when.length} times from day ${number(when[0].hour / 24)} to ${number(when.at(-1).hour / 24)}`
        : `${given} on day${when.length > 1 ? "s" : ""} ${when.map((row) => number(row.hour / 24)).join(", ")}`,
  );
  return `${parts.join("; ") || "No treatment"}.`;
}

function draw() {
  const lastDay =
    $("[name=span]:checked").value === "all"
      ? run.total_days
      : Math.min(run.total_days, 1.25 * run.treat_days);
  const arms = keys.map((key) => ({
    key,
    schedule: [],
    ...STYLES[key],
    ...courses[key],
    ...(key === "yours" && { schedule }),
  }));
  if (run.goal === "time") drawSurvival(run, arms);
  drawLanes(run, arms, lastDay, edit);
  drawCurves(run, arms, lastDay, $("#curve").value);
}

const edit = {
  add(day, drug) {
    const row = schedule.find((each) => each.hour === 24 * day) ?? { hour: 24 * day, doses: {} };
    for (const each of drug ? [drug] : run.drugs) row.doses[each] ||= run.doses[each].usual;
    setSchedule([...new Set([...schedule, row])]);
    return row;
  },
  move(row, day, drug, dose) {
    row.hour = 24 * day;
    row.doses[drug] = dose;
    draw();
    updates.yours();
  },
  done: () => setSchedule(schedule.filter((row) => Object.values(row.doses).some((dose) => dose !== 0))),
};

function setSchedule(rows) {
  schedule = rows.sort((a, b) => a.hour - b.hour);
  fill(
    $("#rows"),
    schedule.map((row, i) => {
      const box = (label, path, value, step, set) =>
        html(
          "td",
          {},
          html("input", {
            type: "number",
            min: 0,
            step,
            value,
            autocomplete: "off",
            "aria-label": `${label} of dose ${i + 1}`,
            "aria-describedby": `row${i}-says`,
            "data-path": `schedule.${i}.${path}`,
            input: ({ target }) => (set(target.valueAsNumber, target.validity.badInput), updates.yours()),
          }),
        );
      const remove = () => (setSchedule(schedule.filter((each) => each !== row)), $("#add").focus());
      return [
        html(
          "tr",
          {},
          box("Day", "hour", +(row.hour / 24).toFixed(4), "any", (day) => (row.hour = 24 * day)),
          run.drugs.map((drug) =>
            box(
              run.doses[drug].label,
              `doses.${drug}`,
              row.doses[drug] ?? 0,
              run.doses[drug].levels ? "any" : run.doses[drug].step,
              (dose, bad) => (row.doses[drug] = bad ? NaN : dose || 0),
            ),
          ),
          html(
            "td",
            {},
            html("button", { type: "button", "aria-label": `Remove dose ${i + 1}`, click: remove }, "×"),
          ),
        ),
        html(
          "tr",
          { hidden: "" },
          html("td", { class: "says bad", id: `row${i}-says`, colspan: run.drugs.length + 2 }),
        ),
      ];
    }),
  );
  updates.yours();
}

/** Puts each mistake and each broken limit at its row of the editor. */
function markRows() {
  const found = [...(failures.yours?.errors ?? [])];
  schedule.forEach((row, i) => {
    for (const { hour, drug, limit, message } of courses.yours?.broken ?? [])
      if (Math.abs(hour - row.hour) < 1e-6)
        found.push({
          field: `schedule.${i}.${["hours_between", "cycle_days"].includes(limit) ? "hour" : `doses.${drug}`}`,
          message,
        });
    const says = $(`#row${i}-says`),
      here = found.filter(({ field }) => field.startsWith(`schedule.${i}.`));
    fill(says, [...new Set(here.map(({ message }) => message))].join(" ")).parentNode.hidden = !here.length;
  });
  for (const input of $$("#rows input"))
    input.setAttribute(
      "aria-invalid",
      found.some(({ field }) => field === input.dataset.path),
    );
}

function reset() {
  for (const field of measured) {
    const { typical, low } = run.quantities.find((each) => each.name === field.name);
    field.set(low == null ? null : typical);
  }
  error.set(run.uncertainty);
  setSchedule(structuredClone(run.standard));
  updateAll();
}

for (const button of $$("[data-copy]"))
  button.addEventListener(
    "click",
    () => courses[button.dataset.copy] && setSchedule(structuredClone(courses[button.dataset.copy].schedule)),
  );
$("#add").addEventListener("click", () => {
  const taken = new Set(schedule.map((row) => row.hour / 24)),
    last = Math.max(-7, ...[...taken].filter(Number.isFinite));
  let day = Math.floor(Math.min(last + 7, Math.ceil(run.treat_days) - 1));
  while (taken.has(day) && day > 0) day -= 1;
  const row = edit.add(day);
  $(`[data-path="schedule.${schedule.indexOf(row)}.hour"]`).focus();
});
for (const control of $$("#curve, [name=span]")) control.addEventListener("change", draw);
$("#reset").addEventListener("click", reset);
for (const key of keys) fill($(`#arm-${key}`), STYLES[key].name, html("b", {}, "…"));
onResize(draw);
wireShared();
reset();
