"use strict";
// The whole run as a strip of sweeps, and one sweep node by node. All runs share one time axis.
(() => {
  const section = document.getElementById("timeline");
  const [strip, canvas] = section.querySelectorAll("canvas"), caption = section.querySelector(".caption");
  const KINDS = ["compute", "switching", "communication", "waiting"].map(colour);
  const MOST_ZOOM = 2 ** 20;
  let from, length;

  const whole = () => Math.max(0, ...sweepChoice.sweep.timelines.map((x) => x?.seconds ?? 0)) || 1e-9;

  function drawAxis(pen, em, area, y, start, span) {
    const rough = span * 7 * em / area.w, power = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].find((x) => x * power >= rough) * power, [unit, size] = unitOf(start + span);
    const digits = clamp(Math.ceil(-Math.log10(step / size) - 1e-9), 0, 12);
    for (let n = Math.ceil(start / step); n * step <= start + span; n++) {
      const x = area.x + (n * step - start) / span * area.w;
      pen.fillStyle = colour("soft");
      pen.fillRect(x - 0.5, y, 1, 0.3 * em);
      write(pen, `${(n * step / size).toFixed(digits)} ${unit}`, x, y + 0.85 * em, 0.8 * em, { align: "center", ink: "soft" });
    }
    write(pen, "emulated", 0, y + 0.85 * em, 0.8 * em, { ink: "soft" });
  }

  const areaOf = (width, em) => ({ x: 6 * em, w: Math.max(1, width - 8 * em) });

  function drawStrip() {
    const em = parseFloat(STYLE.fontSize), pitch = 1.5 * em;
    const { pen, width } = surface(strip, DATA.strips.length * pitch + 1.5 * em), area = areaOf(width, em);
    const span = Math.max(...DATA.strips.map((x) => x.total)) || 1e-9;
    DATA.strips.forEach(({ tasks, seconds, more, total }, run) => {
      let x = area.x;
      write(pen, DATA.runs[run].split(" ").pop() || "all sweeps", 0, (run + 0.45) * pitch, 0.8 * em);
      seconds.forEach((time, n) => {
        const w = time / span * area.w, name = DATA.tasks[tasks[n]];
        pen.fillStyle = colour(name === sweepChoice.sweep.task ? "suspended" : ["unstarted", "absent"][n % 2]);
        pen.fillRect(x, run * pitch, w > 3 ? w - 1 : w, 0.9 * pitch);
        if (w > (name.length + 1) * 0.5 * em) write(pen, name, x + w / 2, (run + 0.45) * pitch, 0.8 * em, { align: "center" });
        x += w;
      });
      if (!more) return;
      const rest = area.x + total / span * area.w - x, words = `${counted(more, "more step")}, left out`;
      pen.strokeStyle = colour("soft");
      pen.strokeRect(x, run * pitch + 0.5, rest, 0.9 * pitch - 1);
      if (rest > words.length * 0.5 * em) write(pen, words, x + rest / 2, (run + 0.45) * pitch, 0.8 * em, { align: "center" });
    });
    drawAxis(pen, em, area, DATA.strips.length * pitch, 0, span);
  }

  // Each pixel's column is split by the share of each kind in it, so short spans are not lost.
  function drawRow(pen, row, seconds, area, y, height) {
    const pixels = Math.floor(area.w), shares = new Float32Array(4 * pixels), xOf = (t) => (t - from) / length * pixels;
    function cover(start, end, kind, share) {
      const a = Math.max(0, xOf(start)), b = Math.min(pixels, xOf(end));
      for (let x = Math.floor(a); x < b; x++) shares[4 * x + kind] += share * (Math.min(b, x + 1) - Math.max(a, x));
    }
    row.ends.forEach((end, n) => cover((row.ends[n - 1] ?? 0) * row.tick, end * row.tick, row.kinds[n], 1));
    const exact = (row.ends.at(-1) ?? 0) * row.tick, bin = (seconds - exact) / row.bins.length;
    row.bins.forEach((parts, n) => parts.forEach((x, kind) => cover(exact + n * bin, exact + (n + 1) * bin, kind, x / sum(parts) || 0)));
    const bar = 0.66 * height;
    for (let x = 0; x < pixels; x++) {
      let top = y;
      KINDS.forEach((fill, kind) => {
        pen.fillStyle = fill;
        pen.fillRect(area.x + x, top, 1, bar * shares[4 * x + kind]);
        top += bar * shares[4 * x + kind];
      });
    }
    pen.fillStyle = colour("soft");
    for (let x = Math.max(0, xOf(exact)); row.bins.length && x < Math.min(pixels, xOf(seconds)); x += 6) {
      pen.fillRect(area.x + Math.floor(x), y + bar + 2, 2, 2);
    }
    row.transfers.forEach(([start, end], n) => {
      const a = Math.max(0, xOf(start * row.tick)), b = Math.min(pixels, xOf(end * row.tick));
      if (b > a) pen.fillRect(area.x + a, y + bar + (0.05 + 0.1 * (n % 2)) * height, b - a, Math.max(1, 0.07 * height));
    });
    const starts = row.rounds.map((t) => xOf(t * row.tick));
    starts.forEach((x, n) => {
      const room = (starts[n + 1] ?? xOf(exact)) - x;
      if (x < 0 || x > pixels || (room < 8 && x - starts[n - 1] < 8) || (!n && room < 8)) return;
      pen.fillStyle = colour("ink");
      pen.fillRect(area.x + x - 1, y - 1, 2, bar + 2);
    });
  }

  function draw() {
    const em = parseFloat(STYLE.fontSize), { timelines } = sweepChoice.sweep;
    const headings = DATA.runs.length > 1 ? 1.5 * em : 0, rows = sum(timelines.map((x) => x?.rows.length ?? 1));
    const pitch = Math.round(clamp((window.innerHeight - (18 + 1.5 * timelines.length) * em - timelines.length * headings) / rows, 1.05 * em, 2.6 * em));
    const { pen, width } = surface(canvas, rows * pitch + timelines.length * headings + 1.6 * em + 2);
    const area = areaOf(width, em);
    area.x = Math.round(area.x);
    let y = 2;
    timelines.forEach((timeline, run) => {
      const took = timeline ? `: ${duration(timeline.seconds)}, emulated` : "";
      if (headings) write(pen, DATA.runs[run] + took, 0, y + headings / 2, 0.95 * em, { bold: true, ink: "accent" });
      y += Math.round(headings);
      if (!timeline) write(pen, "This sweep's timeline is left out.", area.x, (y += pitch) - pitch / 2, 0.9 * em);
      for (const row of timeline?.rows ?? []) {
        write(pen, `node ${row.node}`, 0, y + 0.35 * pitch, 0.8 * em);
        drawRow(pen, row, timeline.seconds, area, y, pitch);
        y += pitch;
      }
    });
    drawAxis(pen, em, area, y, from, length);
    caption.textContent = length < whole()
      ? `${duration(length)} of the sweep's ${duration(whole())} of emulated time, from ${duration(from)} on.`
      : `The whole sweep: ${duration(whole())} of emulated time, without its global sum.`;
  }

  function move(start, span) {
    length = clamp(span, whole() / MOST_ZOOM, whole());
    from = clamp(start, 0, whole() - length);
    draw();
  }

  // At the beginning, zooming stays there: that is where the spans are exact.
  const zoom = (by) => () => move(from && from + length * (1 - by) / 2, length * by);
  const pan = (by) => () => move(from + length * by, length);
  const reset = () => move(0, whole());
  section.querySelector(".controls").append(
    button("Zoom in", zoom(0.5)), button("Zoom out", zoom(2)), button("← Earlier", pan(-0.25)),
    button("Later →", pan(0.25)), button("All", reset),
    sweepChoice.control(() => { reset(); drawStrip(); }),
  );
  onKeys(section, { "+": zoom(0.5), "=": zoom(0.5), "-": zoom(2), ArrowLeft: pan(-0.25), ArrowRight: pan(0.25), Home: reset });
  section.tabIndex = -1;
  reset();
  redrawOnResize(() => { drawStrip(); draw(); });
})();
