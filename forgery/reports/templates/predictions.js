// The page has one row per file. Only `limit` rows are attached at a time, so that long lists render quickly.
const INITIAL_LIMIT = 50;
const elementIds = ["files", "outcome", "search", "order", "more", "count"];
const [body, outcome, search, order, more, count] = elementIds.map((id) => document.getElementById(id));
const controls = [outcome, search, order];
const files = [...body.rows].map((row, index) => ({
  row,
  index,
  path: row.cells[0].textContent.toLowerCase(),
  score: parseFloat(row.cells[1].textContent),
}));
const compareNames = new Intl.Collator(undefined, { numeric: true }).compare;
const compareMissingScores = (a, b) => isNaN(a.score) - isNaN(b.score);
const comparators = {
  default: (a, b) => a.index - b.index,
  name: (a, b) => compareNames(a.path, b.path),
  descending: (a, b) => compareMissingScores(a, b) || b.score - a.score,
  ascending: (a, b) => compareMissingScores(a, b) || a.score - b.score,
};

// The history entry holds the controls and `limit`, so that a reload or Back shows the same rows.
function showRows(limit) {
  const searchText = search.value.trim().toLowerCase();
  const matches = files
    .filter((file) => file.path.includes(searchText) && ["", file.row.dataset.outcome].includes(outcome.value))
    .sort(comparators[order.value]);
  const rows = matches.slice(0, limit).map((file) => Object.assign(file.row, { hidden: false }));
  body.replaceChildren(...rows);
  count.textContent = `${rows.length} of ${matches.length} shown`;
  more.hidden = rows.length === matches.length;
  history.replaceState({ limit, values: controls.map((control) => control.value) }, "");
}

history.state?.values.forEach((value, index) => (controls[index].value = value));
if (outcome.selectedIndex < 0) outcome.value = ""; // the report was overwritten, and lacks the stored outcome
for (const control of controls) control.oninput = () => showRows(INITIAL_LIMIT);
more.onclick = () => showRows(body.rows.length + 500);
showRows(history.state?.limit ?? INITIAL_LIMIT);
