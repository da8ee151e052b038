"use strict";
// A form filters the items of its section. A select matches one of the words in the item's data attribute of its name.
function filterBy(form) {
  const section = document.getElementById(form.dataset.list);
  const items = [...section.querySelectorAll(".item")].map((node) => [node, node.textContent.toLowerCase()]);
  const groups = [...section.querySelectorAll(".group")].filter((group) => group.querySelector(".item"));
  const apply = () => {
    const wanted = form.elements.words.value.toLowerCase().split(/\s+/);
    const choices = [...form.querySelectorAll("select")].filter((select) => select.value);
    for (const [node, text] of items) {
      node.hidden = !(
        choices.every((select) => node.dataset[select.name].split(" ").includes(select.value)) &&
        wanted.every((word) => text.includes(word))
      );
    }
    for (const group of groups) group.hidden = !group.querySelector(".item:not([hidden])");
    form.querySelector("output").textContent = `${items.filter(([node]) => !node.hidden).length} of ${items.length}`;
  };
  form.addEventListener("input", apply);
  form.addEventListener("change", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", (event) => {
    event.preventDefault();
    for (const control of form.querySelectorAll("input, select")) control.value = "";
    apply();
  });
  // After Back, a browser can put the controls' values back later than this script runs.
  addEventListener("pageshow", () => setTimeout(apply));
  form.hidden = false;
  apply();
}

// A link opens what it leads to, also where a filter hides it.
function reveal(id) {
  const node = document.getElementById(id);
  if (!node) return;
  if (node.closest("[hidden]")) node.closest("section").querySelector("form").reset();
  for (let parent = node; parent; parent = parent.parentElement) {
    if (parent instanceof HTMLDetailsElement) parent.open = true;
  }
}

document.querySelectorAll("form.filters").forEach(filterBy);
addEventListener("click", (event) => reveal(event.target.closest("a")?.hash.slice(1)));
reveal(location.hash.slice(1));
