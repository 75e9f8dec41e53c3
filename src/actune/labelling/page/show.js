// Draws the tab. Names and labels only ever become textContent.

import { ask } from "./server.js";
import { $, currentCard, guessesOfPage, hasOpenGuess, hasTicks, isQueue, isSeveral, selectedCards, spelt, tab, targets, tickedIn } from "./tab.js";

const NOTHING_LEFT = {
  next: "Every image has a label, or was skipped.",
  suspects: "No label looks wrong.",
  skipped: "No image was skipped.",
};
const TITLES = {
  labelled: () => "These are the labelled images, the latest first.",
  class: (name) => `These are labelled ${name}, the least typical first.`,
  like: () => "These look most like the first one.",
  found: (phrase) => `These unlabelled images best suit “${phrase}”.`,
  files: () => "These are all images.",
};

// Keeps the elements that are there, so that no image loads again and no click is lost.
function fill(parent, template, count) {
  while (parent.children.length > count) parent.lastElementChild.remove();
  while (parent.children.length < count) parent.append($(template).content.firstElementChild.cloneNode(true));
  return [...parent.children];
}

function showImage(image, address) {
  // The old picture would show until the new one has loaded, so the element is replaced.
  if (image.getAttribute("src") !== address) image.replaceWith(Object.assign(new Image(), { src: address, alt: "" }));
}

export function reloadBrokenImages() {
  for (const image of document.querySelectorAll("#cards img")) if (!image.naturalWidth) image.removeAttribute("src");
}

function caption(card) {
  if (card.ticked && isSeveral()) return `${spelt(card.ticked)} …`;
  if (card.disputed) return `Another tab says ${card.label}`;
  if (card.done) return card.label ? `✓ ${card.label}` : "skipped";
  if (tab.query.view === "suspects") return `${card.label} → ${card.guess}?`;
  return card.label ?? (card.guess ? `${card.guess}?` : "");
}

export function showCards() {
  const { cards, query } = tab;
  fill($("#cards"), "#card", cards.length).forEach((figure, place) => {
    const card = cards[place];
    figure.classList.toggle("current", place === tab.current);
    figure.classList.toggle("done", Boolean(card.done));
    figure.classList.toggle("labelled", Boolean(card.label));
    showImage($("img", figure), `images/${card.id}`);
    $("input", figure).checked = Boolean(card.selected);
    $(".random", figure).hidden = !card.random || !["next", "skipped"].includes(query.view);
    $("b", figure).textContent = $("b", figure).title = caption(card);
    $(".aside", figure).textContent = $(".aside", figure).title = card.name;
  });
  if ($("#large").open && currentCard()) {
    showImage($("#large img"), `images/${currentCard().id}?large=true`);
    $("#large p").textContent = `${currentCard().name}  ${caption(currentCard())}`;
  }
  $("#listing").hidden = isQueue() || !cards.length;
  const named = query.file && `Only names with “${query.file}” are shown.`;
  $("#title").textContent = isQueue() ? "" : `${TITLES[query.view](query.subject)} ${named} You see ${cards.length} of ${tab.total}.`;
  $("#more").hidden = isQueue() || cards.length >= tab.total;
  $("#empty").hidden = cards.length > 0;
  $("#empty").textContent = NOTHING_LEFT[query.view] ?? `No image was found. ${named}`;
  showClasses();
  showControls();
}

function showClasses() {
  fill($("#classes"), "#class", tab.classes.length).forEach((item, place) => {
    const { name, count, key } = tab.classes[place];
    $("kbd", item).textContent = key;
    $("span", item).textContent = name;
    $("i", item).textContent = count;
    $(".choose", item).ariaPressed = isSeveral() ? tickedIn(targets()[0]).includes(name) : null;
    $(".see", item).ariaPressed = tab.query.view === "class" && tab.query.subject === name;
  });
  const names = tab.classes.map((each) => each.name);
  if (JSON.stringify(names) !== JSON.stringify([...$("#class-names").options].map((option) => option.value))) {
    $("#class-names").replaceChildren(...names.map((name) => new Option("", name)));
  }
}

function showControls() {
  const selected = selectedCards().length;
  for (const button of document.querySelectorAll("[data-view]")) button.ariaPressed = button.dataset.view === tab.query.view;
  $("#save").hidden = $("#about-several").hidden = !isSeveral();
  $("#about-one").hidden = isSeveral();
  $("#selection").hidden = !selected;
  $("#selection span").textContent = `You have selected ${selected}. A class's key, or a click on the class, acts on all of them.`;
  $("#skip span").textContent = tab.query.view === "suspects" || currentCard()?.disputed ? "Keep its label" : "Skip";
  $("#accept").disabled = tab.isNew || !targets().some(hasOpenGuess);
  $("#accept-page").disabled = tab.isNew || !guessesOfPage().length;
  $("#undo").disabled = !tab.undos.length;
  $("#redo").disabled = !tab.redos.length;
}

export function scrollToCurrent() {
  $("figure.current")?.scrollIntoView({ block: "nearest" });
}

export function showState(state) {
  $("#several").checked ||= state.several;
  $("#several").disabled = state.several;
  $("#several").closest("p").hidden = !state.may_have_several;
  $("#search").hidden = !state.can_search;
  for (const place of ["estimate", "advice", "weakest", "basis"]) $(`#${place}`).textContent = state.outlook[place] ?? "";
  const refit = state.failure ? `The refit failed: ${state.failure}` : state.refitting ? "Refitting…" : "";
  $("#progress").textContent = `${state.labelled.toLocaleString("en")} of ${state.images.toLocaleString("en")} images have a label. ${refit}`;
  $("#suspects").textContent = state.suspects || "";
  $("#skipped").textContent = state.skipped || "";
  showTrend(state.trend);
}

function showTrend(points) {
  if (($("#trend").hidden = points.length < 2)) return;
  const [first, last, floor] = [points[0], points.at(-1), Math.min(...points.map((point) => point.low))];
  const along = (height) =>
    points.map((point) => [(100 * (point.labels - first.labels)) / (last.labels - first.labels), (100 * (100 - point[height])) / (100 - floor)]);
  $("#trend polyline").setAttribute("points", along("score").join(" "));
  $("#trend polygon").setAttribute("points", [...along("low"), ...along("high").reverse()].join(" "));
  [first, last].forEach((point, place) => {
    $("#trend figcaption").children[place].textContent = `${Math.round(point.score)}% at ${point.labels} labels`;
  });
}

export function showSaving(waiting, outage) {
  $("#outage").hidden = !outage;
  $("#outage").textContent = waiting ? `${outage} Your latest changes are not saved yet, and will be then.` : outage;
  $("#saved").textContent = waiting ? "Saving…" : hasTicks() ? "Enter saves" : $("#error").hidden ? "All saved" : "";
}

export function showError(message) {
  $("#error span").textContent = message;
  $("#error").hidden = !message;
}

export async function showReasons(card) {
  const dialog = $("#reasons");
  const show = (address, text, neighbours = []) => {
    showImage($("#reasons > img"), address);
    $("p", dialog).textContent = text;
    fill($("div", dialog), "#neighbour", neighbours.length).forEach((figure, place) => {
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
