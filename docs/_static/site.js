// Small changes to Sphinx's search, and to the pictures and tables.
"use strict";

// Sphinx uses this in place of its own. mshadow's members end in an underscore and ours
// do not, so a search for "src_height_" should find "src_height". But our "size" is taken.
var splitQuery = (query) =>
  query
    .split(/[^\p{Letter}\p{Number}_]+/u)
    .map((word) => (word === "size_" ? "axis_size" : word))
    .map((word) => word.replace(/([^_])_$/, "$1"))
    .filter((word) => word);

// The labels of a diagram would run together in a result's snippet.
function leaveDiagramsOutOfSnippets() {
  const textOf = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    for (const part of page.querySelectorAll("svg, .diagrams, .playground")) part.remove();
    return textOf(page.documentElement.outerHTML, anchor);
  };
}

// Phones hide their scroll bars, so nothing else would show that there is more.
function sayWhenItScrolls(box, what) {
  const cue = document.createElement("p");
  cue.className = `scroll-cue ${what}-cue`;
  cue.textContent = `Scroll the ${what} sideways to see the rest \u2192`;
  box.before(cue);
  const update = () => (cue.hidden = box.scrollWidth <= box.clientWidth + 1);
  new ResizeObserver(update).observe(box);
}

// A browser squeezes a column of text until it is one word wide. So site.css keeps room
// for phrases, and on a phone stacks a table of sentences, with a heading in each cell.
const PHRASE_LENGTH = 28;
const SENTENCE_LENGTH = 80;

function markLongCells(table) {
  const cells = [...table.querySelectorAll("td")];
  for (const cell of cells) cell.classList.toggle("phrase", cell.textContent.length > PHRASE_LENGTH);
  if (!cells.some((cell) => cell.textContent.length > SENTENCE_LENGTH)) return;
  table.classList.add("prose");
  for (const cell of cells.filter((cell) => cell.cellIndex > 0)) {
    const heading = table.tHead?.rows[0].cells[cell.cellIndex].textContent.trim();
    if (heading && cell.firstElementChild) cell.firstElementChild.dataset.heading = heading;
  }
}

// In a picture the keyboard's focus wins over the mouse, until the mouse moves.
function letTheMouseTakeOver(picture) {
  picture.addEventListener("pointermove", (event) => {
    const focused = picture.querySelector(".srv-cell:focus-visible");
    if (event.target.matches(".srv-cell") && event.target !== focused) focused?.blur();
  });
}

document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search !== "undefined") leaveDiagramsOutOfSnippets();
  for (const picture of document.querySelectorAll(".shadowref-picture")) {
    sayWhenItScrolls(picture, "picture");
    letTheMouseTakeOver(picture);
  }
  document.querySelectorAll(".table-wrapper:not(.members) table").forEach(markLongCells);
  const boxes = { table: ".table-wrapper", code: ".highlight pre", formula: ".math-wrapper" };
  for (const [what, selector] of Object.entries(boxes)) {
    for (const box of document.querySelectorAll(`article ${selector}`)) sayWhenItScrolls(box, what);
  }
});
