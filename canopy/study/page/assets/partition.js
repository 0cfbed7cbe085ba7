"use strict";
// A slice through the lattice along two axes. A lattice with one axis is folded into rows.
(() => {
  const section = document.getElementById("partition");
  const [controls, caption, canvas] = [".controls", ".caption", "canvas"].map((x) => section.querySelector(x));
  const PALETTE = Array.from({ length: 8 }, (_, n) => colour(`owner-${n}`));
  const marked = element("input", { type: "number", min: 0, placeholder: "none", oninput: draw });
  const choice = setOptions(element("select", { onchange: choose }), DATA.grids.map((x) => x.name));
  const sliders = element("span", { className: "controls" });
  let grid, down, across, at;

  function choose() {
    grid = DATA.grids[choice.selectedIndex];
    const long = grid.axes.map((_, axis) => axis).filter((axis) => grid.axes[axis].length > 1);
    const isCut = (axis) => Number(grid.layout?.[axis] > 1);
    const best = [...long].sort((a, b) => isCut(b) - isCut(a)).slice(0, 2).sort((a, b) => a - b);
    [down, across] = best.length === 2 ? best : [null, best[0] ?? 0];
    at = grid.axes.map(() => 0);
    marked.max = grid.nodes - 1;
    const lists = [down, across].map((axis) =>
      setOptions(element("select"), long.map((x) => `axis ${x}`), long.indexOf(axis)));
    lists.forEach((list, which) => {
      list.onchange = () => {
        const other = lists[1 - which];
        if (other.selectedIndex === list.selectedIndex) other.selectedIndex = long.indexOf([down, across][which]);
        [down, across] = lists.map((x) => long[x.selectedIndex]);
        addSliders(long);
      };
    });
    for (const old of controls.querySelectorAll(".axis")) old.remove();
    if (long.length > 2) {
      const labels = [labelled("Down", lists[0]), labelled("Across", lists[1])];
      labels.forEach((label) => label.classList.add("axis"));
      sliders.before(...labels);
    }
    addSliders(long);
  }

  function addSliders(long) {
    const fixed = long.filter((axis) => axis !== down && axis !== across);
    sliders.replaceChildren(...fixed.map((axis) => {
      const shown = element("span", { className: "reading" }, number(grid.axes[axis][at[axis]]));
      const slider = element("input", { type: "range", max: grid.axes[axis].length - 1, value: at[axis] });
      slider.oninput = () => {
        at[axis] = Number(slider.value);
        shown.textContent = number(grid.axes[axis][at[axis]]);
        draw();
      };
      return labelled(`Axis ${axis} at`, shown, slider);
    }));
    draw();
  }

  function ownerAt(place) {
    if (grid.terms) return sum(place.map((x, axis) => grid.terms[axis][x]));
    return grid.owners[place.reduce((index, x, axis) => index * grid.axes[axis].length + x, 0)];
  }

  function slice() {
    const length = grid.axes[across].length;
    const powerOfTwo = (x) => 2 ** Math.round(Math.log2(x));
    const isRuns = grid.terms && length > 512; // of sites, which then get few and tall rows
    const folded = isRuns ? Math.ceil(length / powerOfTwo(Math.sqrt(grid.nodes))) : powerOfTwo(Math.sqrt(4 * length));
    const columns = down === null ? Math.min(length, folded) : length;
    const count = down === null ? length : length * grid.axes[down].length;
    const place = [...at];
    const owners = Array.from({ length: count }, (_, n) => {
      place[across] = n % length;
      if (down !== null) place[down] = Math.floor(n / length);
      return ownerAt(place);
    });
    return { owners, columns, rows: Math.ceil(count / columns) };
  }

  // Calls `visit` for each pair of cells side by side that have different owners.
  function borders({ owners, columns }, visit) {
    owners.forEach((owner, n) => {
      if (n % columns && owners[n - 1] !== owner) visit(n, n - 1);
      if (n >= columns && owners[n - columns] !== owner) visit(n, n - columns);
    });
  }

  function colouring(cells) {
    const beside = new Map(cells.owners.map((owner) => [owner, new Set()])), found = new Map();
    borders(cells, (a, b) => {
      beside.get(cells.owners[a]).add(cells.owners[b]);
      beside.get(cells.owners[b]).add(cells.owners[a]);
    });
    for (const owner of [...beside.keys()].sort((a, b) => a - b)) {
      const taken = new Set([...beside.get(owner)].map((x) => found.get(x)));
      const liked = PALETTE.map((_, n) => PALETTE[(found.size + n) % PALETTE.length]);
      found.set(owner, liked.find((x) => !taken.has(x)) ?? liked[0]);
    }
    return found;
  }

  // Where each number goes: in every cell if there is room, else once in each compact patch.
  function labels({ owners, columns }, isRoomy) {
    const places = owners.map((owner, n) => ({ owner, x: n % columns, y: Math.floor(n / columns), w: 1, h: 1 }));
    if (isRoomy && (!grid.terms || down === null)) return places;
    const boxes = new Map();
    for (const { owner, x, y } of places) {
      const box = boxes.get(owner) ?? boxes.set(owner, { owner, x, y, w: 1, h: 1, cells: 0 }).get(owner);
      const left = Math.min(box.x, x);
      Object.assign(box, { w: Math.max(box.x + box.w, x + 1) - left, x: left, h: y - box.y + 1, cells: box.cells + 1 });
    }
    const middleOf = (box) => owners[(box.y + (box.h >> 1)) * columns + box.x + (box.w >> 1)];
    return [...boxes.values()].filter((box) => middleOf(box) === box.owner && box.cells > 0.4 * box.w * box.h);
  }

  function draw() {
    const cells = slice(), { owners, columns, rows } = cells;
    const em = parseFloat(STYLE.fontSize), top = 1.6 * em, left = 4.5 * em;
    const room = [canvas.clientWidth - left - 2, clamp(window.innerHeight - 15 * em, 14 * em, 32 * em)];
    const side = Math.min(room[0] / columns, room[1] / rows, 4 * em);
    const least = down === null ? [4 * em, 3 * em] : [6 * em / columns, 6 * em / rows];
    const [w, h] = [room[0] / columns, room[1] / rows].map((most, n) => Math.min(most, Math.max(side, least[n]), 4 * em));
    const { pen } = surface(canvas, top + rows * h + 2);
    const corner = (n) => [left + (n % columns) * w, top + Math.floor(n / columns) * h];
    const colours = colouring(cells), chosen = marked.value === "" ? null : Number(marked.value);
    const gap = Math.min(w, h) > 6 ? 0.5 : -0.3;
    owners.forEach((owner, n) => {
      const [x, y] = corner(n);
      pen.fillStyle = chosen === null ? colours.get(owner) : colour(owner === chosen ? "suspended" : "panel");
      pen.fillRect(x + gap, y + gap, w - 2 * gap, h - 2 * gap);
    });
    pen.beginPath();
    borders(cells, (n, other) => {
      const [x, y] = corner(n), isAbove = other === n - columns;
      pen.moveTo(x, y);
      pen.lineTo(x + (isAbove ? w : 0), y + (isAbove ? 0 : h));
    });
    pen.strokeStyle = colour("ink");
    pen.lineCap = "square";
    pen.lineWidth = grid.terms ? clamp(Math.max(w, h) / 4, 1, 2) : Math.min(w / 6, h / 6, 2);
    pen.stroke();
    const digits = String(grid.nodes - 1).length + 0.6;
    const sizeIn = (box) => Math.min((grid.terms ? 1.2 : 0.85) * em, 0.75 * box.h * h, 1.45 * box.w * w / digits);
    for (const box of labels(cells, sizeIn({ w: 1, h: 1 }) >= 0.55 * em)) {
      const middle = [left + (box.x + box.w / 2) * w, top + (box.y + box.h / 2) * h + 1];
      if (sizeIn(box) >= 0.55 * em) write(pen, box.owner, ...middle, sizeIn(box), { align: "center", bold: true });
    }
    const soft = { ink: "soft" };
    write(pen, `axis ${across} →${down === null && rows > 1 ? ", row after row" : ""}`, left, top / 2, 0.85 * em, soft);
    if (down !== null) write(pen, `axis ${down} ↓`, left - 0.4 * em, top + 0.6 * em, 0.85 * em, { ...soft, align: "right" });
    describe(cells, colours.size, chosen);
  }

  function describe({ owners }, nodes, chosen) {
    const how = grid.layout ? `in ${grid.layout.map(number).join(" × ")} boxes` : `on ${counted(grid.nodes, "node")}, site by site`;
    const isSample = grid.axes.some((x, axis) => x.length < grid.shape[axis]);
    const own = chosen === null ? "" : ` Node ${chosen} owns ${number(owners.filter((x) => x === chosen).length)} of them.`;
    caption.textContent = `The ${grid.name} sites lie ${grid.nodes > 1 ? how : "on one node"}, with at most ${grid.fullest} on a node. `
      + `Here ${isSample ? "is a sample of" : "are"} ${counted(owners.length, "site")} of ${counted(nodes, "node")}.${own}`;
  }

  controls.append(...(DATA.grids.length > 1 ? [labelled("Grid", choice)] : []), sliders, labelled("Mark node", marked));
  choose();
  redrawOnResize(draw);
})();
