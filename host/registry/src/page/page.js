/* global document, location */
// Filters the cards that are in the page already, so that it reads without scripts too.
const words = document.querySelector("#words");
const count = document.querySelector("#count");
const total = count.textContent;
const cards = [...document.querySelectorAll("article")].map((card) => ({
  card,
  text: [...card.querySelectorAll("h2, .title span, p, li, dt, dd")].map((part) => part.textContent.toLowerCase()),
  kinds: [...card.querySelectorAll(".kinds li")].map((kind) => kind.textContent),
}));

/** Shows the cards that have every word, and none of the ticked capabilities. */
function filter() {
  const wanted = words.value.toLowerCase().split(/\s+/);
  const unwanted = [...document.querySelectorAll("fieldset :checked")].map((box) => box.value);
  for (const { card, text, kinds } of cards) {
    const matches = wanted.every((word) => text.some((part) => part.includes(word)));
    card.hidden = !matches || kinds.some((kind) => unwanted.includes(kind));
  }
  const shown = cards.filter(({ card }) => !card.hidden).length;
  count.textContent = shown === cards.length ? total : shown ? `${shown} of ${total}` : "No tool matches.";
}

const search = document.querySelector("search");
search.hidden = false;
search.addEventListener("input", filter);
words.value = new URLSearchParams(location.search).get("q") ?? words.value;
filter();

document.querySelector("#address").textContent = new URL(".", location.href).href;

for (const button of navigator.clipboard ? document.querySelectorAll(".command button") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
