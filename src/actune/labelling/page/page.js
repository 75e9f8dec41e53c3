// A key shows its effect at once, and its request follows in order. Names and labels only ever become textContent.
"use strict";

const KEYS = "1234567890";
const MILLISECONDS_BETWEEN_POLLS = 700;
const NOTHING_LEFT = {
  next: "Every image has a label, or was skipped.",
  suspects: "No label looks wrong.",
  skipped: "No image was skipped.",
  found: "Every image has a label, or was skipped.",
};

const $ = (selector, within = document) => within.querySelector(selector);
const steps = JSON.parse(sessionStorage.getItem("steps") ?? "[]"); // to undo: this tab's own, with the page as it was
let view = "next";
let phrase = "";
let cards = [];
let current = 0;
let classes = [];
let requests = Promise.resolve();
let unsaved = 0;
let changes = 0;

// ---- The server

class Refusal extends Error {}

async function ask(address, body) {
  const sending = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), keepalive: true };
  const response = await fetch(address, body ? sending : {});
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Refusal(answer.error ?? `The server answered ${response.status}.`);
  return answer;
}

// Waits for a server that is gone, so that what was typed meanwhile is saved once it is back on this port.
async function askUntilAnswered(address, body) {
  for (;;) {
    try {
      const answer = await ask(address, body);
      showError("");
      return answer;
    } catch (error) {
      if (error instanceof Refusal) throw error;
      showError(`The server does not answer. Keep this tab open, and run: actune label --port ${location.port}`);
      await pause(1000);
    }
  }
}

function inTurn(work) {
  unsaved += 1;
  changes += 1;
  showSaving();
  requests = requests
    .then(work)
    .catch((error) => showError(error.message))
    .then(() => {
      unsaved -= 1;
      showSaving();
      if (!unsaved) refresh();
    });
}

async function change(address, body, before) {
  steps.push({ step: (await askUntilAnswered(address, body)).undo, ...before });
  keepSteps();
}

function keepSteps() {
  steps.splice(0, steps.length - 100);
  sessionStorage.setItem("steps", JSON.stringify(steps));
}

async function loadPage() {
  cards = await ask(`api/page?${new URLSearchParams({ view, phrase })}`);
  current = 0;
  showCards();
}

async function refresh() {
  const asked = changes;
  const state = await ask(`api/state?shown=${cards.map((card) => card.id)}`).catch(() => null);
  if (!state || unsaved || asked !== changes) return;
  const names = state.classes.map((each) => each.name);
  for (const fresh of state.cards) {
    const card = cards.find((each) => each.id === fresh.id);
    // A guess does not change under the eyes of someone who is about to accept it.
    if (!card.guessed?.every((name) => names.includes(name))) Object.assign(card, { guess: fresh.guess, guessed: fresh.guessed });
    card.ticked &&= card.ticked.filter((name) => names.includes(name));
    if (view !== "suspects" && fresh.label) card.done = true;
    Object.assign(card, { label: fresh.label, classes: fresh.classes });
  }
  showState(state);
  showCards();
  const hasNews = view !== "next" && state[view] > 0;
  if (!cards.length && hasNews) inTurn(loadPage);
}

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// ---- What the user does

const snapshot = () => structuredClone({ view, phrase, cards, current });

const isSeveral = () => $("#several").checked;
const tickedIn = (card) => card?.ticked ?? card?.classes ?? [];
const spelt = (names) => names.join(";") || "(none)";

// `chosen` pairs cards with lists of their classes. Null skips, or keeps a suspect label.
function decide(chosen) {
  if (!chosen.length) return;
  const before = snapshot();
  const labels = Object.fromEntries(chosen.map(([card, names]) => [card.id, names ?? ""]));
  const body = { labels, checked: view === "suspects", found: view === "found" };
  for (const [card, names] of chosen) Object.assign(card, names && { label: spelt(names), classes: names }, { ticked: null, done: true });
  inTurn(() =>
    change("api/labels", body, before).catch((error) => {
      for (const [card] of chosen) card.done = false;
      throw error;
    }),
  );
  const order = cards.map((_, offset) => (current + offset) % cards.length);
  current = order.find((place) => !cards[place].done) ?? -1;
  if (current < 0) inTurn(() => (cards.every((card) => card.done) ? loadPage() : (current = 0)));
  showCards();
  scrollToCurrent();
}

function labelCurrent(names) {
  if (cards[current]) decide([[cards[current], names]]);
}

function choose(name) {
  const card = cards[current];
  if (!card || name === undefined) return;
  if (!isSeveral()) return labelCurrent([name]);
  card.ticked = classes.filter((each) => tickedIn(card).includes(each) !== (each === name));
  showCards();
}

const actions = {
  "accept-page": () => view !== "suspects" && decide(cards.filter((card) => card.guess && !card.done && !card.ticked).map((card) => [card, card.guessed])),
  accept: () => cards[current]?.guess && labelCurrent(cards[current].guessed),
  save: () => labelCurrent(tickedIn(cards[current])),
  skip: () => labelCurrent(null),
  enlarge: () => ($("#large").open ? $("#large").close() : cards[current] && ($("#large").showModal(), showCards())),
  why: () => cards[current] && showReasons(cards[current]),
  undo: () =>
    inTurn(async () => {
      const last = steps.pop();
      if (!last) return;
      keepSteps();
      await askUntilAnswered("api/undo", { step: last.step });
      ({ view, phrase = "", cards, current } = last);
      showCards();
    }),
};
const LETTERS = { a: "accept-page", g: "accept", s: "skip", u: "undo", e: "enlarge", w: "why" };

function move(by) {
  current = Math.max(0, Math.min(cards.length - 1, current + by));
  showCards();
  scrollToCurrent();
}

function rename(old) {
  const name = prompt("The class's new name:", old)?.trim();
  if (!name || name === old) return;
  if (classes.includes(name) && !confirm(`Merge ${old} into ${name}?`)) return;
  const before = snapshot();
  for (const card of cards) card.ticked &&= card.ticked.map((each) => (each === old ? name : each));
  inTurn(() => change("api/rename", { old, new: name }, before));
}

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=checkbox])")) return event.key === "Escape" && event.target.blur();
  const across = getComputedStyle($("#cards")).gridTemplateColumns.split(" ").length;
  const arrows = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across };
  const key = event.key.toLowerCase();
  if ($("#reasons").open) {
    $("#reasons").close(); // it is about one image, and a key may move on to the next
    if (key === "w" || key === "escape") return event.preventDefault();
  }
  if ((event.ctrlKey || event.metaKey) && key === "z") actions.undo();
  else if (event.ctrlKey || event.metaKey || event.altKey) return;
  else if (event.key in arrows) move(arrows[event.key]);
  else if (event.repeat) return; // a key that is held would label images unseen
  else if (key.length === 1 && KEYS.includes(key)) choose(classes[KEYS.indexOf(key)]);
  else if (key === "enter" && isSeveral() && !event.target.matches("button:focus-visible:not(.choose)")) actions.save();
  else if (key in LETTERS) actions[LETTERS[key]]();
  else if (key === "/") $("#class-name").focus();
  else return;
  event.preventDefault();
});

$("#add-class").addEventListener("submit", (event) => {
  event.preventDefault();
  const name = $("#class-name").value.trim();
  const before = snapshot();
  $("#class-name").value = "";
  $("#class-name").blur();
  if (classes.includes(name)) return choose(name);
  classes.push(name); // its key works at once
  inTurn(() => change("api/classes", { name }, before));
});

$("#search").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = $("#phrase").value.trim();
  $("#phrase").blur();
  inTurn(() => {
    [view, phrase] = ["found", typed];
    return loadPage();
  });
});
$("#several").addEventListener("change", showCards);
// A button that kept the focus after a click would take the Enter that is meant to save.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());

for (const [id, action] of Object.entries(actions)) $(`#${id}`).addEventListener("click", action);
for (const button of document.querySelectorAll("[data-view]")) {
  button.addEventListener("click", () =>
    inTurn(() => {
      view = button.dataset.view;
      return loadPage();
    }),
  );
}
for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("click", () => dialog.close());
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

// ---- What the page shows

// Keeps the elements that are there, so that no image loads again and no click is lost.
function fill(parent, template, count, prepare) {
  while (parent.children.length > count) parent.lastElementChild.remove();
  while (parent.children.length < count) {
    const element = $(template).content.firstElementChild.cloneNode(true);
    prepare(element, parent.children.length);
    parent.append(element);
  }
  return [...parent.children];
}

function showImage(image, address) {
  if (image.getAttribute("src") === address) return;
  const fresh = Object.assign(new Image(), { src: address, alt: "" }); // the old one would show until this has loaded
  image.replaceWith(fresh);
}

function caption(card) {
  if (card.ticked && isSeveral()) return `${spelt(card.ticked)} …`;
  if (card.done) return card.label ? `✓ ${card.label}` : "skipped";
  if (view === "suspects") return `${card.label} → ${card.guess}?`;
  return card.guess ? `${card.guess}?` : "";
}

function showCards() {
  const figures = fill($("#cards"), "#card", cards.length, (figure, place) => {
    figure.addEventListener("click", () => move(place - current));
    figure.addEventListener("dblclick", actions.enlarge);
  });
  cards.forEach((card, place) => {
    const figure = figures[place];
    figure.classList.toggle("current", place === current);
    figure.classList.toggle("done", Boolean(card.done));
    showImage($("img", figure), `images/${card.id}`);
    $(".random", figure).hidden = !card.random || view === "suspects";
    $("b", figure).textContent = $("b", figure).title = caption(card);
    $(".aside", figure).textContent = $(".aside", figure).title = card.name;
  });
  if ($("#large").open && cards[current]) {
    showImage($("#large img"), `images/${cards[current].id}?large=true`);
    $("#large p").textContent = `${cards[current].name}  ${caption(cards[current])}`;
  }
  for (const button of document.querySelectorAll("[data-view]")) button.ariaPressed = button.dataset.view === view;
  [...$("#classes").children].forEach((item, place) => {
    $(".choose", item).ariaPressed = isSeveral() ? tickedIn(cards[current]).includes(classes[place]) : null;
  });
  $("#save").hidden = $("#about-several").hidden = !isSeveral();
  $("#about-one").hidden = isSeveral();
  $("#empty").hidden = cards.length > 0;
  $("#empty").textContent = NOTHING_LEFT[view];
  $("#skip span").textContent = view === "suspects" ? "Keep its label" : "Skip";
  $("#accept").disabled = !cards[current]?.guess;
  $("#accept-page").disabled = view === "suspects" || !cards.some((card) => card.guess && !card.done);
}

async function showReasons(card) {
  const dialog = $("#reasons");
  const show = (address, text, neighbours = []) => {
    showImage($("#reasons > img"), address);
    $("p", dialog).textContent = text;
    fill($("div", dialog), "#neighbour", neighbours.length, () => {}).forEach((figure, place) => {
      showImage($("img", figure), `images/${neighbours[place].id}`);
      $("b", figure).textContent = neighbours[place].label;
    });
  };
  dialog.dataset.card = card.id;
  show(`images/${card.id}`, "Looking…");
  dialog.showModal();
  const found = await ask(`api/why?image=${card.id}`).catch((error) => ({ error: error.message }));
  if (dialog.dataset.card !== card.id) return;
  if (found.error) return show(`images/${card.id}`, found.error);
  show(found.map, `Red and yellow mark what speaks for ${found.for}. Below are the labelled images most like it.`, found.neighbours);
}

function scrollToCurrent() {
  $("figure.current")?.scrollIntoView({ block: "nearest" });
}

function showState(state) {
  const names = state.classes.map((each) => each.name);
  if (JSON.stringify(names) !== JSON.stringify([...$("#class-names").options].map((option) => option.value))) {
    $("#class-names").replaceChildren(...names.map((name) => new Option("", name)));
  }
  classes = names;
  const items = fill($("#classes"), "#class", classes.length, (item, place) => {
    $("kbd", item).textContent = KEYS[place] ?? "";
    $(".choose", item).addEventListener("click", () => choose(classes[place]));
    $(".rename", item).addEventListener("click", () => rename(classes[place]));
  });
  state.classes.forEach(({ name, count }, place) => {
    $("span", items[place]).textContent = name;
    $("i", items[place]).textContent = count;
  });

  $("#several").checked ||= state.several;
  $("#several").disabled = state.several;
  $("#several").closest("p").hidden = !state.may_have_several;
  $("#search").hidden = !state.can_search;

  const { estimate } = state;
  const waiting = classes.length < 2 ? "Add the classes that you see, and label these images." : state.labelled ? "Too few labels for an estimate yet." : "There is no estimate until some images have labels.";
  $("#estimate").textContent = estimate
    ? `${estimate.title[0].toUpperCase()}${estimate.title.slice(1)}: ${Math.round(estimate.score)}% (${Math.round(estimate.low)} to ${Math.round(estimate.high)})`
    : waiting;
  $("#progress").textContent = [
    `${state.labelled} of ${state.images} images have a label.`,
    estimate && `The estimate rests on ${estimate.images} that the model did not pick.`,
    state.failure ? `The refit failed: ${state.failure}` : state.refitting && "Refitting…",
  ].filter(Boolean).join(" ");
  $("#suspects").textContent = state.suspects || "";
  $("#skipped").textContent = state.skipped || "";
}

function showSaving() {
  $("#saved").textContent = unsaved ? "Saving…" : $("#error").hidden ? "All saved" : "";
}

function showError(message) {
  $("#error").textContent = message;
  $("#error").hidden = !message;
}

inTurn(loadPage);
(async () => {
  for (;;) {
    await pause(MILLISECONDS_BETWEEN_POLLS);
    await refresh();
  }
})();
