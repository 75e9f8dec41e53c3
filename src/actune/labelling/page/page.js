// Binds the keys, the buttons and the forms, and starts the polling.

import * as act from "./actions.js";
import { pause } from "./server.js";
import { showCards, showReasons } from "./show.js";
import { $, currentCard, hasTicks, isQueue, isSeveral, tab } from "./tab.js";

const MILLISECONDS_BETWEEN_POLLS = { idle: 400, refitting: 100 };
const LETTERS = { a: "accept-page", g: "accept", s: "skip", u: "undo", r: "redo", l: "like", m: "more", e: "enlarge", w: "why" };
const DECIDING = ["accept-page", "accept", "save", "skip"];

const BUTTONS = {
  "accept-page": act.acceptPage,
  accept: act.accept,
  save: act.save,
  skip: act.skip,
  undo: act.undo,
  redo: act.redo,
  more: act.showMore,
  "select-all": () => act.select(tab.cards, true),
  unselect: act.selectNone,
  dismiss: () => act.say(""),
  like: () => currentCard() && act.open({ view: "like", subject: currentCard().id }),
  why: () => currentCard() && showReasons(currentCard()),
  enlarge: () => ($("#large").open ? $("#large").close() : currentCard() && ($("#large").showModal(), showCards())),
};

// Gives what a key does, if anything.
function actionOf(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) return { z: event.shiftKey ? act.redo : act.undo, y: act.redo, a: BUTTONS["select-all"] }[key];
  if (event.altKey) return;
  const isOnControl = event.target.matches("button:focus-visible:not(.choose), #several:focus-visible");
  if (key === "enter") return isSeveral() && !isOnControl && act.save;
  if (key === " ") return !isOnControl && (() => currentCard() && act.select([currentCard()], !currentCard().selected));
  if (key === "escape") return !$("#large").open && (() => (act.selectNone(), act.say("")));
  if (key === "/") return () => $("#typed-class").focus();
  const keyed = tab.classes.find((each) => each.key === key);
  return keyed ? () => act.choose(keyed.name) : BUTTONS[LETTERS[key]];
}

document.addEventListener("keydown", (event) => {
  // A slash at the start of a new class's name is meant as the key for labelling by name.
  const isSlash = event.key === "/" && event.target.matches("#class-name:placeholder-shown");
  if (event.target.matches("input:not([type=checkbox])") && !isSlash) return event.key === "Escape" && event.target.blur();
  if ($("#reasons").open) {
    $("#reasons").close(); // it is about one image, and a key may move on to the next
    if (["w", "W", "Escape"].includes(event.key)) return event.preventDefault();
  }
  const across = getComputedStyle($("#cards")).gridTemplateColumns.split(" ").length;
  const by = !event.altKey && { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  const action = by ? () => act.moveTo(tab.current + by) : actionOf(event);
  if (!action) return;
  event.preventDefault();
  if (by || !event.repeat) act.afterUndo(action); // a key that is held would label images, or undo labels, unseen
});

for (const [id, action] of Object.entries(BUTTONS)) {
  $(`#${id}`).addEventListener("click", (event) => (event.detail > 1 && DECIDING.includes(id)) || act.afterUndo(action));
}
for (const button of document.querySelectorAll("[data-view]")) button.addEventListener("click", () => act.open(button.dataset));
for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("click", () => dialog.close());
// A control that kept the focus after a click would take the Enter or the Space that is meant for an image.
document.addEventListener("click", (event) => event.detail && event.target.closest("button, [type=checkbox]")?.blur());

const placeOf = (event, list) => [...$(list).children].findIndex((child) => child.contains(event.target));

$("#cards").addEventListener("click", (event) => {
  const place = placeOf(event, "#cards");
  if (place < 0) return;
  const [card, from] = [tab.cards[place], Math.max(0, tab.current)];
  if (event.shiftKey) act.select(tab.cards.slice(Math.min(from, place), Math.max(from, place) + 1), true);
  else if (event.ctrlKey || event.metaKey || event.target.matches("input")) act.select([card], !card.selected);
  act.moveTo(place);
});
$("#cards").addEventListener("dblclick", (event) => event.target.matches("img") && BUTTONS.enlarge());

$("#classes").addEventListener("click", (event) => {
  const name = tab.classes[placeOf(event, "#classes")]?.name;
  if (event.target.closest(".choose") && event.detail <= 1) act.afterUndo(() => act.choose(name));
  if (event.target.closest(".see")) act.open({ view: "class", subject: name });
  if (event.target.closest(".rename")) act.rename(name);
});

function onSubmit(input, action, empties) {
  $(input).form.addEventListener("submit", (event) => {
    event.preventDefault();
    const typed = $(input).value.trim();
    if (empties) $(input).value = "";
    $(input).blur();
    action(typed);
  });
}

onSubmit("#class-name", act.addClass, true);
onSubmit("#typed-class", act.chooseByName, true);
onSubmit("#phrase", (subject) => act.open({ view: "found", subject }));
onSubmit("#file", (file) => act.open(isQueue() ? { view: "files", file } : { ...tab.query, file }));
$("#several").addEventListener("change", showCards);
addEventListener("beforeunload", (event) => (act.queue.waiting || hasTicks()) && event.preventDefault());

act.open(tab.query);
for (;;) {
  await pause(MILLISECONDS_BETWEEN_POLLS[tab.isRefitting ? "refitting" : "idle"]);
  await act.refresh();
}
