"use strict";
const filters = document.getElementById("filters");
if (filters) {
  const control = (id) => document.getElementById(id);
  const findings = [...document.querySelectorAll(".finding")].map((node) => [node, node.textContent.toLowerCase()]);
  const apply = () => {
    const [words, kind, rank, server] = ["words", "kind", "rank", "server"].map((id) => control(id).value);
    const wanted = words.toLowerCase().split(/\s+/);
    let shown = 0;
    for (const [node, text] of findings) {
      node.hidden = !(
        (!kind || node.dataset.kind === kind) &&
        (!server || node.dataset.server === server) &&
        Number(node.dataset.rank) >= Number(rank) &&
        wanted.every((word) => text.includes(word))
      );
      shown += node.hidden ? 0 : 1;
    }
    control("count").value = `${shown} of ${findings.length}`;
  };
  filters.addEventListener("input", apply);
  filters.addEventListener("change", apply);
  filters.hidden = false;
  apply();
}
