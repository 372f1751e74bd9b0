// The tabular view. The server searches and pages; the grid shows one page.
"use strict";

(() => {
  const TYPING_MILLISECONDS = 150;
  const open = ({ data }) => graft.go({ vertex: data.key, superstep: data.superstep, page: graft.state.page ?? null });

  const grid = graft
    .ready(() => document.querySelector("#grid .ag-root") && window.dash_ag_grid.getApi("grid"))
    .then((api) => {
      api.setGridOption("overlayNoRowsTemplate", "No capture matches.");
      api.setGridOption("rowClassRules", {
        current: ({ data }) => data.key === graft.state.vertex && data.superstep === graft.state.superstep,
        failed: ({ data }) => data.status.startsWith("!"),
        changed: ({ data }) => data.changed,
      });
      api.addEventListener("rowClicked", open);
      api.addEventListener("cellKeyDown", (cell) => cell.event.key === "Enter" && open(cell));
      return api;
    });

  let shown = "";
  let widest = 9; // characters of an id
  graft.painters.push(async ({ rows, valueFields, state }) => {
    if (!rows) return;
    const api = await grid;
    const text = JSON.stringify(rows);
    api.setColumnsVisible(["superstep"], state.scope === "run");
    if (rows.length) {
      api.getColumnDef("value").headerName = valueFields.length ? `Value: ${valueFields.join(", ")}` : "Value";
      api.refreshHeader();
      const longest = Math.max(...rows.map(({ vertex }) => vertex.length));
      if (longest > widest) api.setColumnWidths([{ key: "vertex", newWidth: 28 + 7.3 * (widest = longest) }]);
    }
    if (text === shown) return api.redrawRows();
    shown = text;
    api.setGridOption("rowData", rows);
    if (rows.length) api.ensureIndexVisible(Math.max(rows.findIndex(({ key }) => key === state.vertex), 0));
  });

  let typing;
  graft.byId("search").addEventListener("input", ({ target }) => {
    clearTimeout(typing);
    document.body.setAttribute("aria-busy", "true");
    typing = setTimeout(() => graft.go({ search: target.value }), TYPING_MILLISECONDS);
  });
})();
