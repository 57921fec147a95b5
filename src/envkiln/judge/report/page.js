"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);

for (const control of all("[data-needs-script]")) control.hidden = false;

one("#reasons")?.addEventListener("change", ({ target }) => {
  for (const reason of all("#fleet details")) reason.open = target.checked;
});

one("#sizes table")?.addEventListener("pointerover", ({ target }) => {
  const layer = target.dataset.layer;
  for (const rect of all("rect")) rect.classList.toggle("same", rect.dataset.layer === layer);
  one("#layer").textContent = layer ? target.textContent : "";
});

const packages = all("#packages tbody tr").map((row) => ({
  row,
  text: [...row.cells].slice(0, 3).map((cell) => cell.textContent).join(" "),
  cells: row.dataset.cells.split(" "),
}));

// Package indexes spell names differently, so the search ignores case and treats _ as -.
const plain = (text) => text.toLowerCase().replaceAll("_", "-");

function search() {
  const words = plain(one("#search").value).split(/\s+/);
  const cell = one("#cell").value;
  for (const { row, text, cells } of packages) {
    row.hidden = !(words.every((word) => plain(text).includes(word)) && (!cell || cells.includes(cell)));
  }
  one("#count").textContent = `${packages.filter(({ row }) => !row.hidden).length} of ${packages.length}`;
}

one("#packages form").addEventListener("input", search);
one("#packages form").addEventListener("submit", (event) => event.preventDefault());
search();
