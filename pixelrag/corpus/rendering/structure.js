// Reports what a cut should spare on a prepared page, and its headings, in pixels from its top left corner.
(() => {
  const { onPage, textNodes, isShown } = __pixelrag;
  const shown = (selector) =>
    [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility({ visibilityProperty: true }));
  const boxOf = (element) => onPage(element.getBoundingClientRect());
  const hasArea = ([left, top, right, bottom]) => right - left > 1 && bottom - top > 1 && right > 0 && left < innerWidth;
  const spans = (boxes) => boxes.filter(hasArea).map(([, top, , bottom]) => [top, bottom]);

  function lines() {
    const range = document.createRange();
    return [...textNodes()].filter(isShown).flatMap((node) => {
      range.selectNodeContents(node);
      return [...range.getClientRects()].map(onPage);
    });
  }

  // A table's box, and that of its leading rows if they name its columns.
  function headed(table) {
    const rows = [...table.rows];
    const isHeader = (row) => row.parentElement === table.tHead || [...row.cells].every((cell) => cell.tagName === "TH");
    const count = rows.findIndex((row) => !isHeader(row));
    if (count < 1) return [];
    const [left, , right, bottom] = boxOf(table);
    return [{ bottom, header: [left, boxOf(rows[0])[1], right, boxOf(rows[count - 1])[3]] }];
  }

  // Editing links and the like sit inside some headings, hidden. innerText leaves them out.
  __pixelrag.headings = () =>
    shown("h1, h2, h3").flatMap((heading) => {
      const box = boxOf(heading);
      return hasArea(box) && heading.innerText.trim() ? [[box[1], heading.innerText]] : [];
    });

  __pixelrag.structure = () => ({
    spans: {
      line: spans(lines()),
      row: spans(shown("tr").map(boxOf)),
      whole: spans(shown("table, figure, .thumb, img, svg, canvas, video").map(boxOf)),
      block: spans(shown("p, li, dd, blockquote, pre").map(boxOf)),
      heading: spans(shown("h1, h2, h3, h4, h5, h6").map(boxOf)),
    },
    tables: shown("table").flatMap(headed),
  });
})();
