for (const table of document.querySelectorAll("table.sortable")) {
  // Each body is a row and, under it, the details that it opens.
  const bodies = [...table.tBodies];
  // What a collective changed into stays under what it was.
  const entries = [];
  for (const body of bodies) {
    if (body.classList.contains("into")) entries.at(-1).push(body);
    else entries.push([body]);
  }
  const headers = [...table.tHead.rows[0].cells];

  const onActivate = (element, act) => {
    element.tabIndex = 0;
    element.addEventListener("click", act);
    element.addEventListener("keydown", (event) => event.key === "Enter" && act());
  };

  for (const body of bodies) {
    const [row, details] = body.rows;
    onActivate(row, () => {
      details.hidden = !details.hidden;
      row.setAttribute("aria-expanded", !details.hidden);
    });
  }

  const natural = new Intl.Collator(undefined, { numeric: true });
  headers.forEach((header, column) => {
    const isNumber = header.classList.contains("number");
    const key = ([body]) => {
      const cell = body.rows[0].cells[column];
      return isNumber ? Number(cell.dataset.value) : cell.textContent;
    };
    onActivate(header, () => {
      const current = header.getAttribute("aria-sort");
      const descending = current ? current === "ascending" : isNumber;
      headers.forEach((each) => each.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", descending ? "descending" : "ascending");
      const compare = isNumber ? (a, b) => a - b : natural.compare;
      entries.sort((a, b) => compare(key(a), key(b)) * (descending ? -1 : 1));
      table.append(...entries.flat());
    });
  });

  const filter = table.closest("section").querySelector("input");
  filter.addEventListener("input", () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    for (const entry of entries) {
      const cells = entry.flatMap((body) => [...body.rows[0].cells]);
      const text = cells.map((cell) => cell.textContent).join(" ").toLowerCase();
      for (const body of entry) body.hidden = !words.every((word) => text.includes(word));
    }
  });
}
