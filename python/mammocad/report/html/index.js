"use strict";
const body = document.querySelector("tbody");
const rows = [...body.rows];
const collator = new Intl.Collator("en", { numeric: true });

// Numeric columns, whose cells have a data-key, sort in descending order first.
function sortRows(heading) {
  const isNumeric = "key" in rows[0].cells[heading.cellIndex].dataset;
  const isAscending = heading.ariaSort ? heading.ariaSort !== "ascending" : !isNumeric;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = isAscending ? "ascending" : "descending";
  const compareRows = (...pair) => {
    const [a, b] = pair.map((row) => row.cells[heading.cellIndex]);
    const order = isNumeric ? a.dataset.key - b.dataset.key : collator.compare(a.textContent.trim(), b.textContent.trim());
    return isAscending ? order : -order;
  };
  for (const row of [...rows].sort(compareRows)) body.append(row);
}

function filterRows(query) {
  const words = query.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = row.textContent.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  document.getElementById("count").value = rows.filter((row) => !row.hidden).length;
}

for (const button of document.querySelectorAll("th button")) button.addEventListener("click", () => sortRows(button.parentNode));
document.getElementById("search").addEventListener("input", (event) => filterRows(event.target.value));
