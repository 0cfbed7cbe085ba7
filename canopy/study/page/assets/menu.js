"use strict";
// In a notebook's frame a link to "#name" would load the notebook itself, so jump by hand.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const section = document.getElementById(link.getAttribute("href").slice(1));
    const below = document.querySelector("nav").offsetHeight;
    window.scrollTo(0, section.getBoundingClientRect().top + window.scrollY - below);
    section.tabIndex = -1;
    section.focus({ preventScroll: true });
  });
}

// What scrolls sideways must be in reach of the keyboard.
function markScrolling() {
  for (const box of document.querySelectorAll(".scrolling")) {
    if (box.scrollWidth > box.clientWidth) box.tabIndex = 0;
    else box.removeAttribute("tabindex");
  }
}
new ResizeObserver(markScrolling).observe(document.body);
