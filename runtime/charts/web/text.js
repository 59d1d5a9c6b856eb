// Numbers as words, and the page's elements. Strings only ever become text nodes.
'use strict';

function part(name) {
  const script = document.getElementById(`${name}-data`);
  return script && JSON.parse(script.textContent);
}

const UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
const powerOf = bytes => Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), UNITS.length - 1);

function size(bytes) {
  const power = powerOf(bytes);
  return `${(bytes / 1024 ** power).toFixed([0, 1, 1, 2, 2][power])} ${UNITS[power]}`;
}

function duration(seconds) {
  const [scale, unit] = seconds >= 1 ? [1, 's'] : seconds >= 1e-3 ? [1e3, 'ms'] : [1e6, 'µs'];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

const count = number => Math.round(number).toLocaleString('en');
const percent = share => `${(100 * share).toFixed(1)}%`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat())
    if (child) made.append(child);
  return made;
}

const section = (id, heading, caption, ...content) =>
    element('section', {id}, element('h2', {}, heading), element('p', {}, caption), ...content);
const columns = (...sections) => element('div', {className: 'columns'}, sections);
const note = (text, bad) => element('p', {className: bad ? 'note bad' : 'note'}, text);

function keyed(colour, label) {
  const swatch = element('span', {className: 'swatch', style: `background: var(--${colour})`});
  return element('span', {}, swatch, label);
}

const legend = (entries, lead) => element(
    'div', {className: 'legend'}, lead, entries.map(([colour, label]) => keyed(colour, label)));

function figures(entries) {
  const figure = ([name, value]) =>
      element('div', {}, element('dt', {}, name), element('dd', {}, value));
  return element('dl', {className: 'figures'}, entries.filter(Boolean).map(figure));
}

/** The last cell of a short row spans the rest. */
function table(headings, rows) {
  const cell = (content, index, row) => {
    const spans = index === row.length - 1 && row.length < headings.length;
    return element('td', spans ? {colSpan: headings.length - index} : {}, content);
  };
  const head = element('tr', {}, headings.map(heading => element('th', {}, heading)));
  const body = rows.map(row => element('tr', {}, row.map(cell)));
  return element('div', {className: 'scroll'}, element('table', {}, head, body));
}
