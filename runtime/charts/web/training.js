// After training: the loss, and the memory as it was measured.

function curvePlot({label, steps, y, curves, plan, best}) {
  const paint = plot => {
    for (const {colour, points} of curves) {
      plot.line(colour, points);
      if (points.length <= 50) plot.dots(colour, points);
    }
    if (plan) plot.limits(plan);
    if (!best) return;
    plot.line('limit', [[best, y[0]], [best, y[1]]], {dashed: true});
    const isLate = best > steps / 2;
    plot.label(
        'limit', 'best', plot.x(best) + (isLate ? -5 : 5), plot.top + 6, isLate ? 'right' : 'left');
  };
  const describe = (plot, x) => {
    const nearest = points => greatest(points, ([step]) => -Math.abs(step - plot.valueAtX(x)));
    const lines =
        curves.filter(({points}) => points.length > 0).map(({colour, name, points, text}) => {
          const [step, value] = nearest(points);
          return keyed(colour, `${name} ${text(value)} at update ${count(step)}`);
        });
    return lines.length > 0 && lines;
  };
  const frame = () => ({x: [0, 1.02 * steps, COUNTS], y});
  return new Plot({label, height: 240, frame, paint, describe}).canvas;
}

function lossSection(history, steps, best) {
  const values = [...history.loss, ...history.validation].map(([, loss]) => loss);
  if (values.length === 0) return section('loss', 'Loss', 'No update had a target to count.');
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = 0.05 * (high - low > 1e-6 * Math.abs(high) ? high - low : Math.abs(high) || 1);
  const text = loss => loss.toPrecision(5);
  const curves = [
    {colour: 'parameters', name: 'training', points: history.loss, text},
    {colour: 'activations', name: 'validation', points: history.validation, text}
  ].filter(({points}) => points.length > 0);
  const averaged = history.loss.some(([step]) => !Number.isInteger(step));
  const lowest = best ? ` The best update, by validation, is ${count(best)}.` : '';
  const y = [low - margin, high + margin, NUMBERS];
  return section(
      'loss', 'Loss', `By update${averaged ? ', as means of neighbours' : ''}.${lowest}`,
      legend(curves.map(({colour, name}) => [colour, name])),
      curvePlot({label: 'The loss by update', steps, y, curves, best}));
}

function measuredSection(plan, history, training, steps) {
  const [planned, budget] = [plan.predicted_peak_bytes, plan.budget_bytes];
  const peak = training?.measured_peak_bytes;
  return section(
      'measured', 'Measured against planned memory',
      peak ?
          `The process peaked at ${size(peak)}, which is ${percent(peak / planned)} of the plan.` :
          'Until the run failed.',
      legend([['inputs', 'resident after each update']]), curvePlot({
        label: 'The resident size by update',
        steps,
        y: [0, ceilingFor(Math.max(planned, peak ?? 0), budget), BYTES],
        curves: [{colour: 'inputs', name: 'resident', points: history.resident, text: size}],
        plan
      }));
}

function trainingSections(plan, history, training) {
  const steps = training?.steps ?? history.resident.at(-1)[0];
  return columns(
      lossSection(history, steps, training?.best_step),
      measuredSection(plan, history, training, steps));
}
