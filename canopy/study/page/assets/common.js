"use strict";
// What the views share. A user's text reaches the page only as a text node or on a canvas.
const DATA = JSON.parse(document.getElementById("data").textContent);
const STYLE = getComputedStyle(document.documentElement);
const colour = (name) => STYLE.getPropertyValue(`--${name}`).trim();
const number = (x) => x.toLocaleString("en-US");
const counted = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
const clamp = (x, low, high) => Math.max(low, Math.min(high, x));
const sum = (values) => values.reduce((a, b) => a + b, 0);

function unitOf(seconds) {
  const units = [["s", 1], ["ms", 1e-3], ["µs", 1e-6], ["ns", 1e-9]];
  return units.find(([, size]) => seconds >= size) ?? units[3];
}

function duration(seconds) {
  const [name, size] = unitOf(seconds);
  return seconds ? `${number(Number((seconds / size).toPrecision(3)))} ${name}` : "0 s";
}

function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

const button = (text, onclick) => element("button", { type: "button", onclick }, text);
const labelled = (text, ...controls) => element("label", {}, `${text} `, ...controls);

function setOptions(select, names, chosen = 0) {
  select.replaceChildren(...names.map((name) => element("option", {}, name)));
  select.selectedIndex = chosen;
  return select;
}

// One choice of sweep for the whole page, with a list in each view that follows it.
const sweepChoice = {
  index: 0,
  views: [],
  control(onChange) {
    const select = setOptions(element("select"), DATA.sweeps.map((sweep) => sweep.name));
    this.views.push(() => {
      select.selectedIndex = this.index;
      onChange();
    });
    select.onchange = () => {
      this.index = select.selectedIndex;
      this.views.forEach((update) => update());
    };
    return labelled("Sweep", select);
  },
  get sweep() {
    return DATA.sweeps[this.index];
  },
};

// A blank, sharp canvas of this height, to be drawn on in CSS pixels.
function surface(canvas, height) {
  const width = canvas.clientWidth, ratio = window.devicePixelRatio;
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(width * ratio);
  canvas.height = Math.round(height * ratio);
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  pen.textBaseline = "middle";
  return { pen, width, height, em: parseFloat(STYLE.fontSize) };
}

function write(pen, text, x, y, size, { align = "left", ink = "ink", bold = false, room } = {}) {
  pen.font = `${bold ? "600 " : ""}${size}px ${STYLE.fontFamily}`;
  pen.textAlign = align;
  pen.fillStyle = colour(ink);
  pen.fillText(text, x, y, room);
}

function redrawOnResize(draw) {
  window.addEventListener("resize", draw);
  draw();
}

// The keys of a section, except where a list or a field has its own use for them.
function onKeys(section, actions) {
  section.addEventListener("keydown", (event) => {
    const isModified = event.altKey || event.ctrlKey || event.metaKey;
    if (isModified || event.target.matches("select, input") || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  });
}
