// What `snug compare` found: time against memory, and the two tables.

function tradeSection({budgets, strategies, budget_bytes: budget}) {
  const spot = row => [row.predicted_peak_bytes, row.predicted_step_seconds];
  const measuredSpot = row => [row.measured_peak_bytes, row.median_step_seconds];
  const wasMeasured = row => 'median_step_seconds' in row;
  const sweep = budgets.filter(row => row.fits);
  const named = strategies.filter(row => row.fits && row.name !== 'auto');
  const measured = [...sweep, ...named].some(wasMeasured);
  const marks = [...sweep, ...named].flatMap(
      row => [spot, ...wasMeasured(row) ? [measuredSpot] : []].map(
          place => ({row, at: place(row)})));
  if (marks.length === 0) return null;

  const [least, most] = [Math.min, Math.max].map(end => end(...marks.map(({at}) => at[0])));
  const showsBudget = budget > least / 2 && budget < 2 * most;
  const [low, high] =
      showsBudget ? [Math.min(least, budget), Math.max(most, budget)] : [least, most];
  const margin = 0.05 * Math.max(high - low, 2 ** 20);
  const slowest = Math.max(...marks.map(({at}) => at[1]));

  // Strategies that come to one plan share a label, and labels that would collide are left out.
  const label = plot => {
    const places = new Map(named.map(row => [spot(row).join(), []]));
    for (const row of named) places.get(spot(row).join()).push(row);
    const taken = [];
    for (const rows of places.values()) {
      const text = rows.length > 2 ? `${rows[0].name} and ${rows.length - 1} more` :
                                     rows.map(row => row.name).join(', ');
      const width = plot.pen.measureText(text).width;
      const [x, y] =
          [Math.min(plot.x(spot(rows[0])[0]) + 8, plot.right - width), plot.y(spot(rows[0])[1])];
      const free = at => !taken.some(
          ([left, right, top]) => x < right && left < x + width && Math.abs(top - at) < 12);
      const at = [y - 9, y + 11, y - 22, y + 24].find(free);
      if (at === undefined) continue;
      taken.push([x, x + width, at]);
      plot.label('ink', text, x, at);
    }
  };
  const paint = plot => {
    if (showsBudget) {
      plot.line('limit', [[budget, 0], [budget, plot.ys[1]]]);
      const side = plot.x(budget) > plot.right - 120 ? 'right' : 'left';
      plot.label(
          'limit', `budget ${size(budget)}`, plot.x(budget) + (side === 'left' ? 6 : -6),
          plot.bottom - 10, side);
    }
    plot.dots('activations', named.map(spot), 5);
    plot.dots('gradients', named.filter(wasMeasured).map(measuredSpot), 5);
    for (const [colour, points] of [
             ['parameters', sweep.map(spot)],
             ['inputs', sweep.filter(wasMeasured).map(measuredSpot)]]) {
      plot.line(colour, points, {width: 2});
      plot.dots(colour, points);
    }
    label(plot);
  };
  const describe = (plot, x, y) => {
    const distance = ({at}) => Math.hypot(plot.x(at[0]) - x, plot.y(at[1]) - y);
    const mark = greatest(marks, each => -distance(each));
    const {row} = mark;
    return distance(mark) < 30 && [
      `${row.strategy} in ${size(row.budget_bytes)}`,
      `micro-batch ${row.micro_batch}, ${percent(row.extra_compute)} extra compute`,
      `predicted: ${duration(row.predicted_step_seconds)} in ${size(row.predicted_peak_bytes)}`,
      wasMeasured(row) &&
          `measured: ${duration(row.median_step_seconds)} in ${size(row.measured_peak_bytes)}`
    ];
  };
  const plot = new Plot({
    label: 'Step time against peak memory',
    height: 340,
    frame: () => ({x: [low - margin, high + margin, BYTES], y: [0, 1.15 * slowest, SECONDS]}),
    paint,
    describe
  });
  const keys = [['parameters', 'budgets, predicted'], ['activations', 'strategies, predicted']];
  if (measured) keys.push(['inputs', 'budgets, measured'], ['gradients', 'strategies, measured']);
  return section(
      'trade', 'Time against memory', 'The time of one update, against the peak of the process.',
      legend(keys), plot.canvas);
}

function alternativeTable(heading, rows, nameOf) {
  const measured = rows.some(row => 'median_step_seconds' in row);
  const cells = row => {
    if (!row.fits)
      return [nameOf(row), row.error ?? `does not fit; it needs ${size(row.minimum_budget_bytes)}`];
    const planned = [
      nameOf(row), row.strategy + (row.offload_bytes > 0 ? ', with offload' : ''),
      size(row.predicted_peak_bytes), percent(row.extra_compute), count(row.micro_batch),
      duration(row.predicted_step_seconds)
    ];
    if (!measured) return planned;
    return [
      ...planned,
      ...row.error ? [row.error] :
                     [duration(row.median_step_seconds), size(row.measured_peak_bytes)]
    ];
  };
  const headings = [heading, 'plan by', 'peak', 'extra compute', 'micro-batch', 'predicted'];
  return table(measured ? [...headings, 'measured', 'measured peak'] : headings, rows.map(cells));
}

function comparisonSections(comparison) {
  const budget = comparison.budget_bytes;
  const budgetOf = row =>
      size(row.budget_bytes) + (row.budget_bytes === budget ? ' (the run\'s)' : '');
  return [
    note(comparison.advice), tradeSection(comparison),
    section(
        'budgets', 'Budgets', 'With the run\'s own strategy.',
        alternativeTable('budget', comparison.budgets, budgetOf)),
    section(
        'strategies', 'Strategies', `In ${size(budget)}.`,
        alternativeTable('strategy', comparison.strategies, row => row.name))
  ];
}
