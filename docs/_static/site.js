// Small changes to Sphinx's search, and to the pictures.
"use strict";

// Sphinx uses this in place of its own. mshadow's members end in an underscore and ours
// do not, so a search for "src_height_" should find "src_height".
var splitQuery = (query) =>
  query
    .split(/[^\p{Letter}\p{Number}_]+/u)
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

// Phones hide their scroll bars, so nothing else would show that there are more cells.
function sayWhenItScrolls(picture) {
  const cue = document.createElement("p");
  cue.className = "scroll-cue";
  cue.textContent = "Scroll the picture sideways to see the rest \u2192";
  picture.after(cue);
  const update = () => (cue.hidden = picture.scrollWidth <= picture.clientWidth + 1);
  new ResizeObserver(update).observe(picture);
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
    sayWhenItScrolls(picture);
    letTheMouseTakeOver(picture);
  }
});
