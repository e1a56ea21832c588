// A step is one task of one image. Names and paths only ever reach the page as text.
const $ = (id) => document.getElementById(id);
const sheet = JSON.parse($("sheet").textContent);
const steps = sheet.rows.flatMap((row, image) => sheet.tasks.map((task) => ({ row, image, task })));
const KEYS = "1234567890";
const REASONS = {
  coverage: "Typical of many images",
  doubt: "The model is unsure",
  rare: "May be of a rare class",
  unusual: "Fits no class so far",
  random: "A random pick",
};

// `answers` holds a class, "" for a skip, or null. `added` holds new classes by task, in the order of their keys.
const storageKey = `ststorm ${sheet.id}`;
const fresh = { at: 0, answers: steps.map(() => null), history: [], added: sheet.tasks.map(() => []) };
const state = JSON.parse(localStorage.getItem(storageKey)) ?? fresh;
let isSaved = false;

const addedTo = (task) => state.added[sheet.tasks.indexOf(task)];
const classesOf = (task) => [...task.classes, ...addedTo(task)];

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function classButton(name, place, guess) {
  const button = element("button", "");
  button.append(element("kbd", KEYS[place] ?? ""), element("span", name));
  if (name === guess) {
    button.className = "guess";
    button.append(element("small", "guess"), element("kbd", "Enter"));
  }
  button.setAttribute("aria-pressed", name === state.answers[state.at]);
  button.onclick = () => answer(name);
  return button;
}

function show() {
  localStorage.setItem(storageKey, JSON.stringify(state));
  const { row, image, task } = steps[state.at];
  const done = state.answers.filter((each) => each !== null).length;
  $("place").textContent = `${image + 1} / ${sheet.rows.length}`;
  $("count").textContent = `${state.answers.filter(Boolean).length} labelled`;
  Object.assign($("progress"), { max: steps.length, value: done });
  $("picture").src = sheet.previews[image];
  $("caption").textContent = `${row.path} · ${REASONS[row.why] ?? ""}`;
  $("task").textContent = task.name;
  $("classes").replaceChildren(...classesOf(task).map((name, place) => classButton(name, place, row[task.guess])));
  $("names").replaceChildren(...classesOf(task).map((name) => new Option(name)));
  $("back").disabled = state.at === 0;
  $("undo").disabled = state.history.length === 0;
  $("message").textContent = message(done, task);
  $("message").hidden = !$("message").textContent;
}

function message(done, task) {
  if (isSaved) return `Saved. In the project, run ststorm label with the downloaded file, ${sheet.file}, and then dvc repro.`;
  if (done === steps.length) return "That was the last one. Now save the table.";
  return classesOf(task).length ? "" : "There is no class yet. Type a name for this image, and press Enter.";
}

function answer(name, isNew = false) {
  state.history.push({ at: state.at, before: state.answers[state.at], isNew });
  state.answers[state.at] = name;
  isSaved = false;
  move(1);
}

function move(by) {
  state.at = Math.max(0, Math.min(steps.length - 1, state.at + by));
  show();
}

function skip() {
  if (state.answers[state.at] === null) answer("");
  else move(1);
}

function undo() {
  const last = state.history.pop();
  if (!last) return;
  state.at = last.at;
  state.answers[last.at] = last.before;
  if (last.isNew) addedTo(steps[last.at].task).pop();
  isSaved = false;
  show();
}

function answerTyped(event) {
  event.preventDefault();
  const { task } = steps[state.at];
  const typed = $("name").value.trim().replace(/\s+/g, " ");
  if (!typed) return;
  // As in label tables, letter case tells only single letters apart.
  const fold = (name) => (name.length > 1 ? name.toLowerCase() : name);
  const known = classesOf(task).find((name) => fold(name) === fold(typed));
  if (!known) addedTo(task).push(typed);
  $("name").value = "";
  $("name").blur();
  answer(known ?? typed, !known);
}

function viewFullSize() {
  const { image } = steps[state.at];
  // The page may have been moved away from the files, or the browser may not know their format.
  $("original").onerror = () => ($("original").src = sheet.previews[image]);
  $("original").src = sheet.originals[image];
  $("viewer").showModal();
}

// Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first.
function cell(text) {
  const isFormula = /^\s*[-=+@]/.test(text) && !/^[-+]?\d+(\.\d+)?$/.test(text);
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function save() {
  const lines = sheet.rows.map((row, image) => {
    const answers = state.answers.slice(image * sheet.tasks.length, (image + 1) * sheet.tasks.length);
    const values = sheet.columns.map((column) => answers[sheet.tasks.findIndex((task) => task.name === column)] ?? row[column]);
    return [...values, answers.includes("") ? "yes" : ""];
  });
  const text = [[...sheet.columns, "skipped"], ...lines].map((line) => line.map(cell).join(",")).join("\r\n");
  const href = URL.createObjectURL(new Blob(["\ufeff", text, "\r\n"], { type: "text/csv" }));
  Object.assign(element("a", ""), { href, download: sheet.file }).click();
  isSaved = true;
  show();
}

function actionOf(key) {
  const { row, task } = steps[state.at];
  const name = key === "Enter" ? row[task.guess] : classesOf(task)[KEYS.indexOf(key)];
  const actions = { ArrowLeft: () => move(-1), ArrowRight: skip, z: undo, f: viewFullSize, s: save, n: () => $("name").focus() };
  return name ? () => answer(name) : actions[key.length > 1 ? key : key.toLowerCase()];
}

document.addEventListener("keydown", (event) => {
  if ($("viewer").open) return event.key === "f" && $("viewer").close();
  if (event.target === $("name")) return event.key === "Escape" && $("name").blur();
  const isBrowsers = event.altKey || ((event.ctrlKey || event.metaKey) && !"zs".includes(event.key));
  const pressesButton = event.key === "Enter" && event.target.matches("button");
  const action = !isBrowsers && !pressesButton && !event.repeat && actionOf(event.key);
  if (!action) return;
  event.preventDefault();
  action();
});
// A clicked button gives up the focus, so that Enter still takes the guess.
document.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
$("other").onsubmit = answerTyped;
$("viewer").onclick = () => $("viewer").close();
$("back").onclick = () => move(-1);
$("skip").onclick = skip;
$("undo").onclick = undo;
$("save").onclick = save;
$("zoom").onclick = $("full").onclick = viewFullSize;
show();
