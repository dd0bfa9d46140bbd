// Elements are made only here, from text and never from markup, so that what a user typed stays text.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

export const html = (tag, ...rest) => filled(document.createElement(tag), ...rest);
export const svg = (tag, ...rest) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

export function replace(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

function filled(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  replace(element, children);
  return element;
}

export const button = (click, ...children) => html("button", { type: "button", click }, children);
export const box = (tone, ...children) => html("div", { class: `box ${tone}` }, children);
export const note = (...children) => html("p", { class: "note" }, children);
export const small = (text) => html("small", {}, text);
export const strong = (text) => html("strong", {}, text);
export const bullets = (texts) => html("ul", {}, texts.map((text) => html("li", {}, text)));
