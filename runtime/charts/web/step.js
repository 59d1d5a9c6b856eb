// One micro-batch and the update: memory by kind, the arena's map, and the largest tensors.

const KINDS = [
  ['parameters', 'weights'], ['state', 'optimizer state'], ['gradients', 'gradients'],
  ['activations', 'activations'], ['inputs', 'inputs'], ['scratch', 'scratch']
];
const PHASES = [['inputs', 'forward'], ['parameters', 'backward'], ['gradients', 'update']];
const RECOMPUTED = ['limit', 'recomputed'];

/** The ops along an axis, and the part of it that is shown. */
class Timeline {
  constructor(rows) {
    this.steps = rows.map(
        ([name, phase, recomputed, seconds]) =>
            ({name, phase: recomputed ? RECOMPUTED : PHASES[phase], seconds}));
    this.times = [0];
    for (const step of this.steps) this.times.push(this.times.at(-1) + step.seconds);
    this.plots = [];
    this.axisButton = element('button', {onclick: () => this.show(!this.byTime)});
    this.resetButton = element('button', {onclick: () => this.show(this.byTime)}, 'Zoom out');
    this.show(true);
  }

  show(byTime) {
    this.byTime = byTime;
    this.edges = byTime ? this.times : this.times.map((_, index) => index);
    this.range = [0, this.edges.at(-1)];
    this.heights = new Map();  // by plot, the bytes that it is zoomed to
    this.axisButton.textContent = byTime ? 'Space ops evenly' : 'Space ops by time';
    this.resetButton.disabled = true;
    for (const plot of this.plots) plot.draw();
  }

  zoom(dragged, range, height) {
    const tooNarrow = range && range[1] - range[0] < 1e-7 * this.edges.at(-1);
    if (range && !tooNarrow) this.range = range;
    if (height && height[1] - height[0] > 64) this.heights.set(dragged, height);
    if (range || height) this.resetButton.disabled = false;
    for (const plot of this.plots) plot.draw();
  }

  /** A canvas of bytes, from 0 to `top`, along this axis. */
  plot({top, ...options}) {
    const frame = () => ({
      x: [...this.range, this.byTime ? SECONDS : COUNTS],
      y: [...this.heights.get(plot) ?? [0, top], BYTES]
    });
    const plot = new Plot({frame, zoom: (...ranges) => this.zoom(plot, ...ranges), ...options});
    this.plots.push(plot);
    return plot.canvas;
  }

  stepAt(position) {
    let [low, high] = [0, this.steps.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      [low, high] = this.edges[middle] <= position ? [middle, high] : [low, middle - 1];
    }
    return low;
  }

  lifetime({lower, upper}) {
    if (upper - lower === this.steps.length) return 'the whole step';
    const ops =
        upper - lower === 1 ? `op ${count(upper)}` : `ops ${count(lower + 1)} to ${count(upper)}`;
    return `${ops}, ${duration(this.times[upper] - this.times[lower])}`;
  }
}

/** For each step, the bytes of each kind, and their total. */
function liveBytes(blocks, length) {
  const live = Array.from({length: length + 1}, () => KINDS.map(() => 0));
  for (const {kind, bytes, lower, upper} of blocks) {
    live[lower][kind] += bytes;
    live[upper][kind] -= bytes;
  }
  for (let step = 1; step < length; ++step)
    live[step] = live[step].map((change, kind) => change + live[step - 1][kind]);
  return live.slice(0, length).map(kinds => ({kinds, total: kinds.reduce((a, b) => a + b)}));
}

function memorySection(plan, timeline, blocks) {
  const live = liveBytes(blocks, timeline.steps.length);
  const {runtime, packed_weights, prefetch, fragmentation} = plan.peak_bytes_by_kind;
  const bands =
      ({kinds}) => [['runtime', 'runtime', runtime], ['packed', 'packed weights', packed_weights],
                    ['prefetch', 'prefetched data', prefetch],
                    ...KINDS.map((names, kind) => [...names, kinds[kind]])]
                       .filter(([, , bytes]) => bytes > 0);
  const captioned = ([colour, label, bytes]) => [colour, `${label} ${size(bytes)}`];
  const top = ceilingFor(plan.predicted_peak_bytes, plan.budget_bytes);

  const paint = plot => {
    plot.eachColumn((x, width, from, to) => {
      // Of the ops that share a column, the fullest is drawn, so that no peak is lost.
      const first = timeline.stepAt(from);
      let below = 0;
      const fullest = greatest(live.slice(first, timeline.stepAt(to) + 1), step => step.total);
      for (const [colour, , bytes] of bands(fullest)) {
        plot.box(colour, x, plot.y(below + bytes), width, plot.y(below) - plot.y(below + bytes));
        below += bytes;
      }
      plot.box(timeline.steps[first].phase[0], x, plot.bottom - 4, width, 5);
    });
    plot.limits(plan);
  };
  const describe = (plot, x) => {
    const index = timeline.stepAt(plot.valueAtX(x));
    const {name, phase, seconds} = timeline.steps[index];
    return [
      name, `op ${count(index + 1)} of ${count(live.length)}, ${phase[1]}, ${duration(seconds)}`,
      ...bands(live[index]).reverse().map(band => keyed(...captioned(band)))
    ];
  };

  const atPeak = bands(greatest(live, step => step.total));
  if (fragmentation > 0) atPeak.push(['paper', 'fragmentation', fragmentation]);
  const phases = new Set(timeline.steps.map(step => step.phase));
  return section(
      'memory', 'Memory over the step',
      [
        element('span', {className: 'controls'}, timeline.resetButton, timeline.axisButton),
        `The ${count(live.length)} ops of one micro-batch and the update. Drag to zoom.`
      ],
      legend(atPeak.map(captioned), 'At the peak:'),
      timeline.plot({label: 'Bytes of each kind over the step', height: 270, top, paint, describe}),
      legend([...phases], 'The strip along the axis:'));
}

function arenaSection(plan, timeline, blocks) {
  const boundsOf = (plot, {address, bytes, lower, upper}) => {
    const [x, y] = [plot.x(timeline.edges[lower]), plot.y(address + bytes)];
    return [x, y, plot.x(timeline.edges[upper]) - x, plot.y(address) - y];
  };
  const paint = plot => {
    plot.box('panel', plot.left, plot.top, plot.right - plot.left, plot.bottom - plot.top);
    for (const block of blocks) {
      const [x, y, width, height] = boundsOf(plot, block);
      if (x > plot.right || x + width < plot.left) continue;
      // A gap sets neighbours apart where there is room for one, and no block is too thin to see.
      const shown = extent => extent > 4 ? extent - 1 : Math.max(extent, 1 / devicePixelRatio);
      plot.box(KINDS[block.kind][0], x, y, shown(width), shown(height));
    }
  };
  const describe = (plot, x, y) => {
    const distance = block => {
      const [left, top, width, height] = boundsOf(plot, block);
      return Math.max(left - x, x - left - width, top - y, y - top - height);
    };
    const block = greatest(blocks, each => -distance(each));
    return distance(block) < 3 && [
      block.name, keyed(KINDS[block.kind][0], `${KINDS[block.kind][1]}, ${size(block.bytes)}`),
      `lives for ${timeline.lifetime(block)}`, `at byte ${count(block.address)}`
    ];
  };
  return section(
      'arena', 'The arena',
      `Address against time, over ${
          size(plan.arena_bytes)}. Each box is a tensor; point at it for its name.`,
      timeline.plot({
        label: 'Where each tensor lies in the arena, and for how long',
        height: 300,
        top: plan.arena_bytes,
        paint,
        describe
      }));
}

function tensorSection(timeline, blocks) {
  const copies = new Map();
  for (const block of blocks) {
    const key = `${block.kind} ${block.bytes} ${block.name}`;
    if (!copies.has(key)) copies.set(key, {...block, ops: 0});
    copies.get(key).ops += block.upper - block.lower;
  }
  const largest =
      [...copies.values()].sort((a, b) => b.bytes - a.bytes || b.ops - a.ops).slice(0, 10);
  const row =
      ({name,
        kind,
        bytes,
        ops}) => [keyed(KINDS[kind][0], name), size(bytes), percent(ops / timeline.steps.length)];
  return section(
      'tensors', 'The largest tensors', 'With the share of the ops for which each is in memory.',
      table(['tensor', 'size', 'held'], largest.map(row)));
}

function savingSection(plan) {
  const names = {
    in_place: 'in-place ops',
    early_release: 'early release',
    late_allocation: 'late allocation'
  };
  const savings = Object.entries(plan.saved_bytes).sort((a, b) => b[1] - a[1]);
  return section(
      'savings', 'What is saved already', 'How much higher the peak would be without each.',
      table(['optimisation', 'saves'], savings.map(([key,
                                                     bytes]) => [names[key] ?? key, size(bytes)])));
}

function stepSections(plan) {
  const timeline = new Timeline(part('steps'));
  const blocks = part('blocks').map(
      ([name, kind, address, bytes, lower, upper]) => ({name, kind, address, bytes, lower, upper}));
  return [
    memorySection(plan, timeline, blocks), arenaSection(plan, timeline, blocks), layerSection(plan),
    columns(tensorSection(timeline, blocks), savingSection(plan))
  ];
}
