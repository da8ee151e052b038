"use strict";
const PAGE = 100;
const form = document.getElementById("filters");
const more = document.getElementById("more");
const rows = [...document.querySelectorAll("#events tbody tr")];
let shown = PAGE;

for (const name of ["server", "project"]) {
  for (const value of [...new Set(rows.map(row => row.dataset[name]))].sort()) {
    form.elements[name].add(new Option(value, value));
  }
}

function update() {
  const wanted = Object.fromEntries(new FormData(form));
  const exact = ["decision", "kind", "server", "project"].filter(name => wanted[name]);
  const tool = wanted.tool.trim().toLowerCase();
  let matching = 0;
  for (const row of rows) {
    const event = row.dataset;
    // Both are ISO text in UTC. Cutting a time to the field's length makes "To" include its own minute.
    const matches = exact.every(name => event[name] === wanted[name])
      && event.tool.toLowerCase().includes(tool)
      && event.time >= wanted.from
      && event.time.slice(0, wanted.to.length) <= wanted.to;
    const hidden = !(matches && ++matching <= shown);
    if (row.hidden !== hidden) row.hidden = hidden;
  }
  const number = value => value.toLocaleString("en");
  document.getElementById("status").textContent = matching
    ? `Showing ${number(Math.min(shown, matching))} of ${number(matching)} matching events`
      + (matching < rows.length ? ` (${number(rows.length)} on this page).` : ".")
    : `None of the ${number(rows.length)} events on this page matches.`;
  more.hidden = matching <= shown;
}

function restart() {
  shown = PAGE;
  update();
}

form.addEventListener("input", restart);
form.addEventListener("change", restart);
form.addEventListener("submit", event => event.preventDefault());
form.addEventListener("reset", () => setTimeout(restart));
more.addEventListener("click", () => {
  const last = rows.findLast(row => !row.hidden);
  shown *= 3;
  update();
  // The button has moved below the new rows, so reading and the keyboard go on from where they were.
  last.tabIndex = -1;
  last.focus();
});
// After Back or a reload, the browser may have put the fields' values back.
addEventListener("pageshow", () => setTimeout(update));
form.hidden = false;
update();
