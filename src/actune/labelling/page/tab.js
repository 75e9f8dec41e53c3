// What this tab shows, and what follows from that.

export const $ = (selector, within = document) => within.querySelector(selector);

const QUEUES = ["next", "suspects", "skipped"];

// Beside what the server sends, a card may have:
//   seen      the label that this tab's user knows of. The server replaces no other without asking
//   done      it has been dealt with since the page was loaded
//   disputed  another tab has labelled it first
//   selected, ticked
export const tab = {
  query: { view: "next", subject: "", file: "" },
  cards: [],
  total: 0,
  current: 0,
  isNew: false, // the cards have only just appeared, so nobody has looked at their guesses
  isRefitting: false,
  classes: [], // each with its name, count and key
  undos: JSON.parse(sessionStorage.getItem("undos") ?? "[]"),
  redos: JSON.parse(sessionStorage.getItem("redos") ?? "[]"),
};

export const isQueue = (query = tab.query) => QUEUES.includes(query.view);
export const isSeveral = () => $("#several").checked;
export const classNames = () => tab.classes.map((each) => each.name);
export const currentCard = () => tab.cards[tab.current];
export const selectedCards = () => tab.cards.filter((card) => card.selected);
export const tickedIn = (card) => card?.ticked ?? card?.classes ?? [];
export const hasTicks = () => isSeveral() && tab.cards.some((card) => card.ticked);
export const spelt = (names) => names.join(";") || "(none)";

// These are the cards that a key acts on.
export function targets() {
  const selected = selectedCards();
  return selected.length ? selected : [currentCard()].filter(Boolean);
}

// A guess never replaces a label, except one that the model has put up as a suspect.
export const hasOpenGuess = (card) => Boolean(card.guess) && !card.done && !card.ticked && !card.disputed && (!card.label || tab.query.view === "suspects");
export const guessesOfPage = () => (tab.query.view === "suspects" ? [] : tab.cards.filter(hasOpenGuess));
