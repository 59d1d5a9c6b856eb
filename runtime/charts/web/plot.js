// A canvas with two axes, a tooltip, and a range that can be dragged out.

/** An axis names the ticks of a range. `unit` gives the size and the name of what it counts in. */
const axis = (unit, least = 0) => (low, high, most) => {
  const [scale, name] = unit(Math.max(Math.abs(low), Math.abs(high)));
  const rough = Math.max((high - low) / scale / most, least / scale);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find(factor => factor * decade >= rough);
  const ticks = [];
  for (let index = Math.ceil(low / scale / step); index * step <= high / scale; ++index) {
    const text = (index * step + 0).toLocaleString('en', {maximumSignificantDigits: 7});
    ticks.push([index * step * scale, index === 0 ? '0' : text + name]);
  }
  return ticks;
};
const BYTES = axis(most => [1024 ** powerOf(most), ` ${UNITS[powerOf(most)]}`], 1);
const SECONDS = axis(most => most >= 1 ? [1, ' s'] : most >= 1e-3 ? [1e-3, ' ms'] : [1e-6, ' µs']);
const NUMBERS = axis(() => [1, '']);
const COUNTS = axis(() => [1, ''], 1);

const tip = document.getElementById('tip');

function showTip(lines, event) {
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.filter(Boolean).map(line => element('div', {}, line)));
  const beside = (at, extent, room) =>
      Math.max(at + 14 + extent < room ? at + 14 : at - 14 - extent, 0);
  tip.style.left = `${beside(event.clientX, tip.offsetWidth, innerWidth)}px`;
  tip.style.top = `${beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
}

class Plot {
  /**
   * `frame()` gives {x, y}, each as [low, high, axis]. `paint(plot)` draws, `describe(plot, x, y)`
   * gives a tooltip's lines for a pixel, and `zoom(xRange, yRange)` hears of a drag.
   */
  constructor({label, height, frame, paint, describe, zoom}) {
    Object.assign(this, {height, frame, paint, describe, zoom});
    this.canvas = element('canvas', {role: 'img', ariaLabel: label, style: `height: ${height}px`});
    this.pen = this.canvas.getContext('2d');
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.draw());
    this.canvas.onpointermove = event => this.move(event);
    this.canvas.onpointerleave = () => showTip(null);
    if (!zoom) return;
    this.canvas.style.cursor = 'crosshair';
    this.canvas.onpointerdown = event => this.press(event);
    this.canvas.onpointerup = this.canvas.onpointercancel = event => this.release(event);
  }

  x(value) {
    return this.left + (value - this.xs[0]) / (this.xs[1] - this.xs[0]) * (this.right - this.left);
  }
  y(value) {
    return this.bottom -
        (value - this.ys[0]) / (this.ys[1] - this.ys[0]) * (this.bottom - this.top);
  }
  valueAtX(x) {
    return this.xs[0] + (x - this.left) / (this.right - this.left) * (this.xs[1] - this.xs[0]);
  }
  valueAtY(y) {
    return this.ys[0] + (this.bottom - y) / (this.bottom - this.top) * (this.ys[1] - this.ys[0]);
  }

  use(colour) {
    this.colours[colour] ??= getComputedStyle(this.canvas).getPropertyValue(`--${colour}`);
    this.pen.fillStyle = this.pen.strokeStyle = this.colours[colour];
  }

  draw() {
    const width = this.canvas.clientWidth;
    const frame = this.frame();
    Object.assign(this, {xs: frame.x, ys: frame.y, colours: {}});
    Object.assign(this, {left: 68, right: width - 8, top: 8, bottom: this.height - 22});
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = '11px system-ui, sans-serif';
    this.pen.textBaseline = 'middle';

    for (const [value, text] of this.ys[2](this.ys[0], this.ys[1], this.height / 40)) {
      this.box('rule', this.left, Math.round(this.y(value)), this.right - this.left, 1);
      this.label('faint', text, this.left - 6, this.y(value), 'right');
    }
    for (const [value, text] of this.xs[2](this.xs[0], this.xs[1], width / 90))
      if (this.x(value) < width - 24)
        this.label('faint', text, this.x(value), this.height - 9, 'center');
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(this.left, 0, this.right - this.left, this.bottom + 1);
    this.pen.clip();
    this.paint(this);
    this.pen.restore();
  }

  // These take pixels.

  box(colour, x, y, width, height) {
    this.use(colour);
    this.pen.fillRect(x, y, width, height);
  }

  label(colour, text, x, y, align = 'left') {
    this.pen.textAlign = align;
    this.use('paper');
    this.pen.lineWidth = 3;
    this.pen.lineJoin = 'round';
    this.pen.strokeText(text, x, y);
    this.use(colour);
    this.pen.fillText(text, x, y);
  }

  // These take values.

  line(colour, points, {dashed = false, width = 1.5} = {}) {
    this.use(colour);
    this.pen.lineWidth = width;
    this.pen.setLineDash(dashed ? [5, 4] : []);
    this.pen.beginPath();
    for (const [x, y] of points) this.pen.lineTo(this.x(x), this.y(y));
    this.pen.stroke();
    this.pen.setLineDash([]);
  }

  dots(colour, points, radius = 3) {
    this.use(colour);
    for (const [x, y] of points) {
      this.pen.beginPath();
      this.pen.arc(this.x(x), this.y(y), radius, 0, 2 * Math.PI);
      this.pen.fill();
    }
  }

  /** The plan's peak and its budget. One that is above the plot is only named. */
  limits({predicted_peak_bytes: peak, budget_bytes: budget}) {
    const across = value => [[this.xs[0], value], [this.xs[1], value]];
    this.line('faint', across(peak), {dashed: true});
    this.line('limit', across(budget));
    // Where the lines are close, both names go above the higher one.
    const close = Math.abs(this.y(peak) - this.y(budget)) < 16;
    const name = (colour, text, value, x, side) => {
      const y = this.y(close ? Math.max(peak, budget) : value) - 9;
      const arrow = value > this.ys[1] ? '↑ ' : '';
      this.label(colour, `${arrow}${text} ${size(value)}`, x, Math.max(y, this.top), side);
    };
    name('faint', 'predicted peak', peak, this.left + 4, 'left');
    name('limit', 'budget', budget, this.right - 4, 'right');
  }

  /** Calls `paint(x, width, from, to)` for each column of the screen, with the values in it. */
  eachColumn(paint) {
    const width = 1 / devicePixelRatio;
    for (let x = Math.ceil(this.left / width) * width; x < this.right; x += width)
      paint(x, width, this.valueAtX(x), this.valueAtX(x + width));
  }

  point({offsetX, offsetY}) {
    return [
      Math.min(Math.max(offsetX, this.left), this.right),
      Math.min(Math.max(offsetY, this.top), this.bottom)
    ];
  }

  press(event) {
    if (event.button !== 0) return;
    this.anchor = this.point(event);
    this.canvas.setPointerCapture(event.pointerId);
  }

  move(event) {
    const [x, y] = this.point(event);
    const inside = x === event.offsetX && y === event.offsetY;
    showTip(inside && !this.anchor && this.describe(this, x, y), event);
    if (!this.anchor) return;
    this.draw();
    this.pen.globalAlpha = 0.25;
    this.box('ink', ...this.anchor, x - this.anchor[0], y - this.anchor[1] || 1);
  }

  release(event) {
    if (!this.anchor) return;
    const [[x0, y0], [x1, y1]] = [this.anchor, this.point(event)];
    this.anchor = null;
    this.draw();
    if (event.type === 'pointercancel') return;
    const least = 8;  // pixels; any less is a click, or a drag along the other axis
    this.zoom(
        Math.abs(x1 - x0) > least &&
            [Math.min(x0, x1), Math.max(x0, x1)].map(x => this.valueAtX(x)),
        Math.abs(y1 - y0) > least &&
            [Math.max(y0, y1), Math.min(y0, y1)].map(y => this.valueAtY(y)));
  }
}

const greatest = (items, of) => items.reduce((best, item) => of(item) > of(best) ? item : best);

/** A budget far above the peak would squash the picture, so then it is left off the scale. */
const ceilingFor = (peak, budget) => 1.12 * (budget < 2 * peak ? Math.max(peak, budget) : peak);
