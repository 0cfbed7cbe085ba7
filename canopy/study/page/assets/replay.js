"use strict";
// One node of each run, side by side, in step. A position is a round and one of its STEPS.
(() => {
  const section = document.getElementById("replay");
  const STEPS = ["Start", "Suspend", "Pool by owner", "Travel", "Resume"];
  const [START, SUSPEND, POOL, TRAVEL, RESUME] = STEPS.keys();
  const MOTION = [0, 0, 800, 1500, 800], PAUSE = 1100; // milliseconds
  const FOREIGN = -2; // in place of a site's first round
  const isStill = matchMedia("(prefers-reduced-motion: reduce)");
  let replay, positions, at, began = -Infinity, frame, timer = null;

  const transfersOf = (round) => sum(round.pools.map((pool) => pool.transfers));
  const hasStep = (round, step) =>
    [true, round.suspended, round.reads + round.writes, round.sent, round.suspended][step];

  // The captions

  function accessesOf({ reads, writes }) {
    const named = [[reads, "remote read"], [writes, "remote write"]].filter(([n]) => n);
    return named.map(([n, noun]) => counted(n, noun)).join(" and ");
  }

  const sitesDo = (n, verb) => `${counted(n, "site")} ${verb}${n === 1 ? "s" : ""}`;

  const CAPTIONS = [
    ({ started, resumed, ended }) => {
      const running = [started && sitesDo(started, "start"), resumed && `${sitesDo(resumed, "run")} on`];
      if (!started && !resumed) return "No site runs in this round.";
      return `${running.filter(Boolean).join(", and ")}. ${ended ? `${number(ended)} can run to the end.` : ""}`;
    },
    ({ suspended }) => !suspended ? "No site has to wait."
      : `${sitesDo(suspended, "need")} a value from another node, and ${suspended === 1 ? "is" : "are"} suspended.`,
    (round) => {
      const transfers = transfersOf(round), spared = round.spared;
      if (!round.reads && !round.writes) return "There is nothing to send.";
      if (!transfers) return `The policy spares ${accessesOf(round)} the journey.`;
      if (round.reads + round.writes === 1 && round.isDirect) return `${accessesOf(round)} gets its own transfer: there is nothing to pool it with.`;
      if (round.reads + round.writes === transfers && round.isDirect) return `${accessesOf(round)} each get their own transfer. Nothing is pooled.`;
      if (round.reads + round.writes === 1) return `${accessesOf(round)} has nothing to be pooled with.`;
      return `${accessesOf(round)} are pooled by owner, into ${counted(transfers, round.isDirect ? "transfer" : "pool")}.`
        + (spared ? ` The policy spares ${number(spared)} of them the journey.` : "");
    },
    (round) => {
      const transfers = transfersOf(round), hasReply = round.pools.some((pool) => pool.reads);
      if (!transfers) return round.sent ? `The node forwards others' values, in ${counted(round.sent, "transfer")}.` : "Nothing travels.";
      if (!round.isDirect) {
        return `${counted(round.bytes, "byte")} travel. As the policy cuts or forwards pools, the node starts ${counted(round.sent, "transfer")}.`;
      }
      const [go, come] = transfers === 1 ? ["goes", "comes"] : ["go", "come"];
      return `${counted(transfers, "transfer")} ${go} out${hasReply ? `, and ${come} back` : ""} with ${counted(round.bytes, "byte")}.`;
    },
    ({ suspended }) => !suspended ? "No site was waiting."
      : `The ${suspended === 1 ? "reply is" : "replies are"} in, and ${sitesDo(suspended, "resume")}.`,
  ];

  function captionOf(run, [round, step]) {
    if (round < run.rounds.length) return CAPTIONS[step](run.rounds[round]);
    if (!run.total) return "This node has no site in this sweep.";
    if (run.rounds.length === run.total) return `The node has finished, in ${counted(run.total, "round")}.`;
    return `The replay stops here. The node needs ${counted(run.total - run.rounds.length, "more round")}.`;
  }

  function tallyOf(run, [round, step]) {
    const total = (since, count) => number(sum(run.rounds.slice(0, round + (step >= since)).map(count)));
    const figures = [
      ["round", `${number(Math.min(round + 1, run.rounds.length))} of ${number(run.total)}`],
      ["sites ended", total(SUSPEND, (x) => x.ended)],
      ["accesses", total(POOL, (x) => x.reads + x.writes)],
      ["transfers", total(TRAVEL, (x) => x.sent)],
    ];
    const spans = figures.map(([name, value]) => element("span", {}, `${name} `, element("b", {}, value)));
    return run.remark ? [...spans, element("span", { className: "aside" }, run.remark)] : spans;
  }

  // The picture

  function stateOf(run, cell, [round, step], progress) {
    const start = run.start[cell], end = run.end[cell], count = run.rounds.length;
    const isPassedOver = (x) => x && x.start[cell] < 0 && x.rounds.length === x.total;
    if (start === FOREIGN || (start < 0 && replay.runs.some(isPassedOver))) return "absent";
    if (start < 0 || start > Math.min(round, count - 1)) return "unstarted";
    if (round >= count) return end < count ? "ended" : "suspended";
    if (end < round || (end === round && step > START)) return "ended";
    return step === START || (step === RESUME && progress === 1) ? "running" : "suspended";
  }

  // The largest squares with which `count` cells, in tiles if there are any, fit in a box.
  function cellsIn(box, count, tile) {
    const [rows, columns] = tile ?? [1, 1], gap = tile ? 0.5 : 0, tiles = Math.max(1, count / (rows * columns));
    const sideWith = (n) => Math.min(box.w / (n * (columns + gap) - gap), box.h / (Math.ceil(tiles / n) * (rows + gap) - gap));
    const score = (n) => sideWith(n) * (tiles % n ? 0.85 : 1);
    let across = 1;
    for (let n = 2; n <= tiles; n++) if (score(n) >= score(across)) across = n;
    const side = Math.min(sideWith(across), box.h / 5);
    const x = box.x + (box.w - side * (across * (columns + gap) - gap)) / 2;
    const y = box.y + (box.h - side * (Math.ceil(tiles / across) * (rows + gap) - gap)) / 2;
    const centre = (cell) => {
      if (cell < 0) return [box.x + box.w, box.y + box.h / 2];
      const which = Math.floor(cell / (rows * columns)), within = cell % (rows * columns);
      return [
        x + side * ((which % across) * (columns + gap) + (within % columns) + 0.5),
        y + side * (Math.floor(which / across) * (rows + gap) + Math.floor(within / columns) + 0.5),
      ];
    };
    return { side, centre };
  }

  // A suspended site also has a pause sign, and a running one an arrowhead, where they fit.
  function drawSite(pen, [x, y], side, state, fills) {
    const half = state === "absent" ? Math.max(0.5, side * 0.07) : side * (side > 4 ? 0.44 : 0.5);
    pen.fillStyle = fills[state];
    pen.fillRect(x - half, y - half, 2 * half, 2 * half);
    if (side < 9) return;
    if (state === "suspended") {
      pen.fillStyle = fills.ink;
      for (const from of [-0.2, 0.07]) pen.fillRect(x + from * side, y - 0.2 * side, 0.13 * side, 0.4 * side);
    } else if (state === "running") {
      pen.fillStyle = fills.paper;
      pen.beginPath();
      for (const [dx, dy] of [[-0.15, -0.22], [0.22, 0], [-0.15, 0.22]]) pen.lineTo(x + dx * side, y + dy * side);
      pen.fill();
    }
  }

  function drawBox(pen, { x, y, w, h }, fill, edge) {
    pen.beginPath();
    pen.roundRect(x, y, w, h, 6);
    pen.fillStyle = colour(fill);
    pen.fill();
    pen.strokeStyle = colour(edge);
    pen.lineWidth = 1.5;
    pen.stroke();
  }

  function drawBlock(pen, [x, y], radius, kind, fills) {
    pen.beginPath();
    if (kind === "write") for (const [dx, dy] of [[0, -1], [1, 0], [0, 1], [-1, 0]]) pen.lineTo(x + dx * radius * 1.2, y + dy * radius * 1.2);
    else pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fillStyle = fills[kind === "read" ? "paper" : kind];
    pen.fill();
    pen.strokeStyle = fills[kind];
    pen.lineWidth = radius / 2;
    pen.stroke();
  }

  const ease = (t) => t * t * (3 - 2 * t);
  const between = (from, to, t) => from.map((x, n) => x + (to[n] - x) * ease(t));

  function draw(canvas, run, position, progress) {
    const em = parseFloat(STYLE.fontSize);
    const room = Math.min(window.innerHeight - (stages.length > 1 ? 19.5 : 17.5) * em, 0.7 * canvas.clientWidth);
    const { pen, width, height } = surface(canvas, clamp(room, 14 * em, 30 * em));
    const names = ["unstarted", "absent", "running", "suspended", "ended", "read", "write", "value", "ink", "paper"];
    const fills = Object.fromEntries(names.map((name) => [name, colour(name)]));
    const top = 1.6 * em, small = 0.8 * em, isWide = width > 40 * em;
    const home = { x: 1, y: top, w: width * (isWide ? 0.42 : 0.48), h: height - top - 1 };
    const lane = { x: home.w + (isWide ? 2 : 0.8) * em, w: width * (isWide ? 0.2 : 0.19), ownerW: Math.min(6 * em, width * 0.16) };
    const soft = { ink: "soft", align: "center" };
    drawBox(pen, home, "paper", "soft");
    write(pen, `Node ${replay.node}: ${replay.sites}`, 2, top / 2, small, { bold: true, room: home.w });
    write(pen, run.rounds[position[0]]?.isDirect === false ? "pools" : "transfers", lane.x + lane.w / 2, top / 2, small, soft);
    write(pen, "owners", width - lane.ownerW / 2, top / 2, small, soft);
    const inside = { x: home.x + 8, y: home.y + 8, w: home.w - 16, h: home.h - 16 };
    const cells = cellsIn(inside, run.start.length, replay.tile);
    run.start.forEach((_, n) => drawSite(pen, cells.centre(n), cells.side, stateOf(run, n, position, progress), fills));

    const round = run.rounds[position[0]], step = position[1];
    if (!round || step < POOL) return;
    const pitch = Math.min(home.h / round.pools.length, 5 * em);
    const first = home.y + (home.h - pitch * round.pools.length) / 2;
    const blocks = round.pools.map((pool, n) => {
      const box = { x: lane.x, y: first + n * pitch + 2, w: lane.w, h: pitch - 4 };
      const owner = { ...box, x: width - lane.ownerW - 1, w: lane.ownerW };
      return drawTransfer(pen, em, round, n, box, owner, cells, step, progress);
    });
    for (const block of blocks.flat()) drawBlock(pen, ...block, fills);
  }

  // Draws a pool, its wire and its owner. Gives the blocks, which go on top of all pools.
  function drawTransfer(pen, em, round, index, box, owner, cells, step, progress) {
    const pool = round.pools[index], middle = box.y + box.h / 2, small = Math.min(0.8 * em, 0.6 * box.h);
    const isAway = step === TRAVEL && pool.reads > 0, wire = [box.x + box.w, owner.x];
    const way = isAway ? 1 - Math.abs(2 * progress - 1) : step === TRAVEL ? progress : step > TRAVEL && !pool.reads;
    const moved = { ...box, x: box.x + ease(Number(way)) * (wire[1] - wire[0] - 2) };
    pen.fillStyle = colour(step === TRAVEL ? "ink" : "rule");
    pen.fillRect(box.x, middle - 1, wire[1] - box.x, 2);
    if (step === TRAVEL) {
      for (const [x, side] of [[wire[1], -1], ...(pool.reads ? [[wire[0], 1]] : [])]) {
        pen.beginPath();
        for (const [dx, dy] of [[0, 0], [10 * side, -6], [10 * side, 6]]) pen.lineTo(x + dx, middle + dy);
        pen.fill();
      }
    }
    drawBox(pen, owner, "panel", "soft");
    write(pen, pool.to, owner.x + owner.w / 2, middle, small, { align: "center", room: owner.w - 6 });
    drawBox(pen, moved, "paper", step === RESUME ? "rule" : "ink");
    const count = pool.transfers > 1 ? `${number(pool.size)} in ${number(pool.transfers)}` : number(pool.size);
    const countW = Math.min(box.w * 0.6, (count.length * 0.62 + 0.5) * small);
    write(pen, count, moved.x + box.w - 4, middle, small, { align: "right", bold: true, room: countW });

    const members = round.pool.flatMap((x, n) => (x === index ? [n] : []));
    const room = { x: moved.x + 4, y: box.y + 3, w: box.w - countW - 8, h: box.h - 6 };
    const columns = Math.ceil(Math.sqrt(members.length * room.w / room.h)), rows = Math.ceil(members.length / columns);
    const side = Math.min(room.w / columns, room.h / rows, em);
    if (step !== TRAVEL) {
      const joined = members.filter((n) => step === POOL || !round.isWrite[n]);
      pen.beginPath();
      for (const n of joined) {
        pen.moveTo(...cells.centre(round.cell[n]));
        pen.lineTo(box.x, middle);
      }
      pen.strokeStyle = colour(pool.reads ? "read" : "write");
      pen.globalAlpha = clamp(4 / Math.sqrt(round.cell.length), 0.12, 0.8);
      pen.lineWidth = round.cell.length > 40 ? 1 : 2;
      pen.stroke();
      pen.globalAlpha = 1;
    }
    return members.flatMap((n, place) => {
      const seat = [room.x + side * (place % columns + 0.5), middle + side * (Math.floor(place / columns) + 0.5 - rows / 2)];
      const site = cells.centre(round.cell[n]), radius = Math.max(1, side * 0.33);
      if (round.isWrite[n]) return [[step === POOL ? between(site, seat, progress) : seat, radius, "write"]];
      if (step === POOL) return [[between(site, seat, progress), radius, "read"]];
      if (step === TRAVEL) return [[seat, radius, progress < 0.5 ? "read" : "value"]];
      return progress < 1 ? [[between(seat, site, progress), radius, "value"]] : [];
    });
  }

  // The controls

  const stages = DATA.runs.map((label) => ({
    label,
    canvas: element("canvas", { role: "img", ariaLabel: "The node's sites, its transfers and their owners" }),
    caption: element("p", { className: "caption", ariaLive: "polite" }),
    tally: element("p", { className: "tally" }),
  }));
  const marks = STEPS.map((name) => element("li", {}, name));
  const roundMark = element("li", { className: "round" });
  const nodeChoice = element("select", { onchange: chooseNode });
  const slider = element("input", { type: "range", oninput: () => byHand(Number(slider.value)) });
  const player = button("Play", () => (timer === null ? play() : stop()));

  function animate() {
    const length = isStill.matches ? 0 : MOTION[positions[at][1]];
    const progress = length ? clamp((performance.now() - began) / length, 0, 1) : 1;
    stages.forEach(({ canvas }, n) => {
      if (replay?.runs[n]) draw(canvas, replay.runs[n], positions[at], progress);
      else surface(canvas, 0);
    });
    cancelAnimationFrame(frame);
    if (progress < 1) frame = requestAnimationFrame(animate);
  }

  function show(wanted) {
    began = wanted === at + 1 && wanted < positions.length ? performance.now() : -Infinity;
    slider.value = at = clamp(wanted, 0, positions.length - 1);
    const [round, step] = positions[at];
    roundMark.textContent = step === null ? "End" : `Round ${round + 1}`;
    slider.ariaValueText = step === null ? "End" : `Round ${round + 1}: ${STEPS[step]}`;
    marks.forEach((mark, n) => { mark.ariaCurrent = n === step ? "step" : null; });
    stages.forEach(({ caption, tally }, n) => {
      const run = replay?.runs[n];
      caption.textContent = run ? captionOf(run, positions[at]) : replay ? "This run's sweep was not kept." : "There is nothing to replay: this is a collective, or a sweep on one node.";
      tally.replaceChildren(...(run ? tallyOf(run, positions[at]) : []));
    });
    animate();
  }

  function play() {
    player.textContent = "Pause";
    show(timer === null && at === positions.length - 1 ? 0 : at + 1);
    if (at === positions.length - 1) stop();
    else timer = setTimeout(play, MOTION[positions[at][1]] + PAUSE);
  }

  function stop() {
    clearTimeout(timer);
    timer = null;
    player.textContent = "Play";
  }

  function byHand(wanted) {
    stop();
    show(wanted);
  }

  function byRounds(rounds) {
    const found = positions.findIndex(([round]) => round >= positions[at][0] + rounds);
    byHand(found < 0 ? positions.length - 1 : found);
  }

  function chooseNode() {
    replay = sweepChoice.sweep.replays[nodeChoice.selectedIndex];
    const runs = (replay?.runs ?? []).filter(Boolean), count = Math.max(0, ...runs.map((run) => run.rounds.length));
    positions = [];
    for (let round = 0; round < count; round++) {
      const isNeeded = (step) => runs.some((run) => run.rounds[round] && hasStep(run.rounds[round], step));
      positions.push(...[...STEPS.keys()].filter(isNeeded).map((step) => [round, step]));
    }
    positions.push([count, null]);
    slider.max = positions.length - 1;
    byHand(at = 0);
  }

  function chooseSweep() {
    setOptions(nodeChoice, sweepChoice.sweep.replays.map((x) => String(x.node)));
    chooseNode();
  }

  const [back, forward] = [-1, 1].map((by) => () => byHand(at + by));
  section.querySelector(".controls").append(
    button("← Back", back), button("Step →", forward), player, labelled("Position", slider),
    sweepChoice.control(chooseSweep), labelled("Node", nodeChoice),
  );
  section.querySelector(".steps").append(roundMark, ...marks);
  section.querySelector(".stages").append(...stages.map(({ label, caption, canvas, tally }) =>
    element("div", {}, ...(label ? [element("h3", {}, label)] : []), caption, canvas, tally)));
  onKeys(section, {
    ArrowLeft: back,
    ArrowRight: forward,
    PageUp: () => byRounds(-1),
    PageDown: () => byRounds(1),
    Home: () => byHand(0),
    End: () => byHand(positions.length),
  });
  section.tabIndex = -1; // so that the keys work after a click on the picture
  chooseSweep();
  redrawOnResize(animate);
})();
