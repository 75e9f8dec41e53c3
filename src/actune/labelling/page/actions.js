// What the user can do, and how the tab keeps up with the server.

import { Queue, ask } from "./server.js";
import { reloadBrokenImages, scrollToCurrent, showCards, showError, showSaving, showState } from "./show.js";
import { $, classNames, currentCard, guessesOfPage, hasOpenGuess, hasTicks, isQueue, isSeveral, selectedCards, spelt, tab, targets, tickedIn } from "./tab.js";

const KEYS = [..."1234567890"];
const [PAGE, MORE, STEPS_KEPT] = [12, 24, 100];
const MILLISECONDS_TO_LOOK = 600; // longer than a double click
const MILLISECONDS_OF_SILENCE = 10_000;

let pollFailure = "";
let looking;
let undoing = 0;
const showRequests = () => showSaving(queue.waiting, queue.outage || pollFailure);
export const queue = new Queue({ onChange: showRequests, onError: (error) => say(error.message), onEmpty: refresh });

export function say(message) {
  showError(message);
  showRequests();
}

// ---- Keeping up

// It never throws, since nothing may end the polling.
export async function refresh() {
  const begun = queue.waiting ? null : queue.begun;
  try {
    const state = await ask("api/state", { shown: tab.cards.map((card) => card.id) }, AbortSignal.timeout(MILLISECONDS_OF_SILENCE));
    if (pollFailure) reloadBrokenImages();
    pollFailure = "";
    if (begun === queue.begun) take(state); // or else it is older than what the user has done since
  } catch (error) {
    pollFailure = error.message;
  }
  showRequests();
}

function take(state) {
  tab.classes = state.classes;
  tab.isRefitting = state.refitting;
  const names = classNames();
  const fresh = new Map(state.cards.map((card) => [card.id, card]));
  for (const card of tab.cards.filter((each) => fresh.has(each.id))) {
    const { guess, guessed, label, classes } = fresh.get(card.id);
    // A guess does not change under the eyes of someone who is about to accept it.
    if (!card.guessed?.every((name) => names.includes(name))) Object.assign(card, { guess, guessed });
    card.ticked &&= card.ticked.filter((name) => names.includes(name));
    if (label && !card.seen && !card.disputed) card.done = true;
    Object.assign(card, { label, classes });
  }
  showState(state);
  showCards();
  if (!tab.cards.length && ["suspects", "skipped"].includes(tab.query.view) && state[tab.query.view]) open(tab.query);
}

// What this tab's own undo or rename has changed is no surprise to its user. Without `ids`, the step was about a class.
async function adoptLabels(ids) {
  const isOwn = (card) => (ids ? ids.includes(card.id) : card.seen && card.seen === card.label);
  const state = await queue.ask("api/state", { shown: tab.cards.map((card) => card.id) });
  for (const card of tab.cards.filter(isOwn)) card.seen = state.cards.find((fresh) => fresh.id === card.id)?.label ?? null;
  take(state);
}

// A key that follows an undo is meant for the image that the undo brings back, so it waits for that.
export function afterUndo(action) {
  if (!undoing) action();
  else if (queue.outage) say("That key did nothing, because an undo is waiting for the server.");
  else queue.add(() => afterUndo(action));
}

// ---- Pages

async function fetchCards(query, count) {
  const { cards, total } = await queue.ask(`api/page?${new URLSearchParams({ ...query, count })}`);
  return { total, cards: cards.map((card) => ({ ...card, seen: card.label })) };
}

async function load(query) {
  Object.assign(tab, await fetchCards(query, isQueue(query) ? PAGE : MORE), { query, current: 0 });
  $("#file").value = query.file;
  waitForALook();
  scrollToCurrent();
}

function waitForALook() {
  tab.isNew = true;
  clearTimeout(looking);
  looking = setTimeout(() => ((tab.isNew = false), showCards()), MILLISECONDS_TO_LOOK);
  showCards();
}

export function open({ view, subject = "", file = "" }) {
  if (hasTicks() && !confirm("Some ticked classes are not saved yet. Leave them?")) return;
  queue.add(() => load({ view, subject, file }));
}

// Corrections change the order, so the list is asked for from its start, and what is new in it is added.
export function showMore() {
  queue.add(async () => {
    if (isQueue()) return;
    const { cards, total } = await fetchCards(tab.query, tab.cards.length + MORE);
    const shown = new Set(tab.cards.map((card) => card.id));
    tab.cards.push(...cards.filter((card) => !shown.has(card.id)));
    tab.total = tab.cards.length + total - cards.length;
    showCards();
  });
}

export function moveTo(place) {
  tab.current = Math.max(0, Math.min(tab.cards.length - 1, place));
  showCards();
  scrollToCurrent();
}

export function select(cards, selected) {
  for (const card of cards) card.selected = selected;
  showCards();
}

// ---- Changes

// A queue's page cannot be asked for again, so a step keeps it. Any other can, and may be too long to keep.
const snapshot = () => structuredClone({ query: tab.query, framed: currentCard()?.id, cards: isQueue() ? tab.cards : null });

async function change(address, body, before) {
  const answer = await queue.ask(address, body);
  tab.undos.push({ step: answer.undo, ...before });
  tab.redos.length = 0;
  keepSteps();
  return answer;
}

function keepSteps() {
  for (const name of ["undos", "redos"]) {
    tab[name].splice(0, tab[name].length - STEPS_KEPT);
    sessionStorage.setItem(name, JSON.stringify(tab[name]));
  }
}

function step(from, to) {
  undoing += 1;
  queue.add(() => reverse(from, to).finally(() => (undoing -= 1)));
}

async function reverse(from, to) {
  const last = from.pop();
  if (!last) return;
  keepSteps();
  to.push({ ...snapshot(), ids: last.ids, step: (await queue.ask("api/undo", { step: last.step })).undo });
  keepSteps();
  if (last.cards) Object.assign(tab, { query: last.query, cards: last.cards });
  else if (JSON.stringify(last.query) !== JSON.stringify(tab.query)) await load(last.query);
  else for (const card of tab.cards) card.done = false;
  await adoptLabels(last.ids);
  tab.current = tab.cards.findIndex((card) => card.id === last.framed); // nothing is framed if that image is gone
  showCards();
  scrollToCurrent();
}

export const undo = () => step(tab.undos, tab.redos);
export const redo = () => step(tab.redos, tab.undos);

// `chosen` pairs cards with lists of their classes. Null skips an image, or keeps the label that it has.
function decide(chosen) {
  if (!chosen.length) return;
  const before = { ...snapshot(), ids: chosen.map(([card]) => card.id) };
  const was = chosen.map(([card]) => [card, { label: card.label, classes: card.classes, seen: card.seen, done: card.done }]);
  const labels = Object.fromEntries(chosen.map(([card, names]) => [card.id, names ?? ""]));
  const body = { labels, seen: Object.fromEntries(chosen.map(([card]) => [card.id, card.seen])), view: tab.query.view };
  if (chosen.some(([card]) => card.disputed)) say("");
  for (const [card, names] of chosen) {
    Object.assign(card, names && { label: spelt(names), seen: spelt(names), classes: names });
    Object.assign(card, { ticked: null, selected: false, disputed: false, done: true });
  }
  queue.add(async () => {
    try {
      (await change("api/labels", body, before)).disputed.forEach(dispute);
    } catch (error) {
      for (const [card, fields] of was) Object.assign(card, fields);
      throw new Error(`Nothing was saved for ${chosen.length > 1 ? `${chosen.length} images` : chosen[0][0].name}. ${error.message}`);
    }
  });
  moveOn();
}

function dispute({ id, name, label, classes }) {
  Object.assign(tab.cards.find((card) => card.id === id) ?? {}, { label, classes, seen: label, done: false, disputed: true });
  say(`Another tab has labelled ${name} as ${label}, so your label was not saved. To replace that one, click the image and label it again.`);
}

function moveOn() {
  if (!isQueue()) return moveTo(tab.current + 1);
  const firstOpen = (start) => tab.cards.map((_, offset) => (start + offset) % tab.cards.length).find((place) => !tab.cards[place].done);
  tab.current = firstOpen(Math.max(0, tab.current)) ?? -1;
  // A save may yet fail, and its image then stays on the page.
  if (tab.current < 0) queue.add(() => (firstOpen(0) === undefined ? load(tab.query) : moveTo(firstOpen(0))));
  showCards();
  scrollToCurrent();
}

const guessed = (cards) => (tab.isNew ? [] : cards.map((card) => [card, card.guessed]));

export const acceptPage = () => decide(guessed(guessesOfPage()));
export const accept = () => decide(guessed(targets().filter(hasOpenGuess)));
export const save = () => decide(targets().map((card) => [card, classNames().filter((name) => tickedIn(card).includes(name)).sort()]));
export const skip = () => decide(targets().map((card) => [card, null]));

export function choose(name) {
  if (name === undefined) return;
  if (!isSeveral()) return decide(targets().map((card) => [card, [name]]));
  const removes = targets().every((card) => tickedIn(card).includes(name));
  for (const card of targets()) card.ticked = [...tickedIn(card).filter((each) => each !== name), ...(removes ? [] : [name])];
  showCards();
  showRequests();
}

export function chooseByName(typed) {
  const names = classNames();
  const text = (names.includes(typed) ? typed : typed.replace(/^\/+/, "")).toLowerCase();
  const tests = [(name) => name === typed, (name) => name.toLowerCase() === text, (name) => name.toLowerCase().startsWith(text)];
  const found = tests.map((test) => names.filter(test)).find((fitting) => fitting.length) ?? [];
  if (found.length === 1) return choose(found[0]);
  say(found.length ? `Several classes start with “${text}”. Type more of the name.` : `There is no class “${text}”. Add it first.`);
}

export function addClass(name) {
  const before = snapshot();
  // Its key works at once, before the server has answered.
  const key = KEYS.find((free) => !tab.classes.some((each) => each.key === free)) ?? "";
  if (!classNames().includes(name)) tab.classes.push({ name, count: 0, key });
  queue.add(() => change("api/classes", { name }, before));
}

export function rename(old) {
  const name = prompt("Give the class a new name, or the name of a class to merge it into:", old)?.trim();
  if (!name || name === old) return;
  if (classNames().includes(name) && !confirm(`Merge ${old} into ${name}?`)) return;
  const before = snapshot();
  for (const card of tab.cards) card.ticked &&= card.ticked.map((each) => (each === old ? name : each));
  queue.add(async () => {
    await change("api/rename", { old, new: name }, before);
    if (tab.query.view === "class" && tab.query.subject === old) await load({ ...tab.query, subject: name });
    await adoptLabels();
  });
}

export const selectNone = () => select(selectedCards(), false);
