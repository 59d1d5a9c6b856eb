// What becomes of each layer's activations, and which weights are on disk.

const FATES = {
  kept: 'activations',
  recomputed: 'limit',
  offloaded: 'scratch'
};

function layerOf(layer, [recomputed, offloaded, weightsOnDisk]) {
  const bytes = {
    kept: Math.max(layer.activation_bytes - recomputed - offloaded, 0),
    recomputed,
    offloaded
  };
  const moved = Object.keys(FATES).slice(1).filter(fate => bytes[fate] > 0);
  const fates = moved.length > 0 ? moved : ['kept'];
  const summary = (moved.length > 0 && bytes.kept > 0 ? 'partly ' : '') + fates.join(' and ') +
      (weightsOnDisk > 0 ? '; weights on disk' : '');
  return {...layer, bytes, fates, summary, onDisk: offloaded + weightsOnDisk};
}

function layerSection(plan) {
  const layers = part('layers').map((row, index) => layerOf(plan.layers[index], row));
  const top =
      1.05 * Math.max(greatest(layers, layer => layer.activation_bytes).activation_bytes, 1);

  const paint = plot => layers.forEach(({activation_bytes, bytes}, index) => {
    const room = plot.x(1) - plot.x(0);
    const width = room > 4 ? 0.85 * room : Math.max(room, 1 / devicePixelRatio);
    // Recomputing also makes tensors that the layer would never have left.
    const scale = (plot.bottom - plot.y(activation_bytes)) /
        Math.max(bytes.kept + bytes.recomputed + bytes.offloaded, 1);
    let y = plot.bottom;
    for (const [fate, colour] of Object.entries(FATES)) {
      y -= scale * bytes[fate];
      plot.box(colour, plot.x(index) - width / 2, y, width, scale * bytes[fate]);
    }
  });
  const describe = (plot, x) => {
    const layer = layers[Math.min(Math.round(plot.valueAtX(x)), layers.length - 1)];
    return [
      `${layer.name} (${layer.type})`, keyed(FATES[layer.fates[0]], layer.summary),
      `activations ${size(layer.activation_bytes)}`, `weights ${size(layer.parameter_bytes)}`,
      layer.recomputed_ops > 0 && `ops recomputed: ${count(layer.recomputed_ops)}`
    ];
  };
  const plot = new Plot({
    label: 'The activations of each layer, and whether they are kept, recomputed or offloaded',
    height: 130,
    frame: () => ({x: [-0.5, layers.length - 0.5, COUNTS], y: [0, top, BYTES]}),
    paint,
    describe
  });

  // In a deep model, neighbours that fare alike share a row.
  const runs = [];
  for (const layer of layers)
    if (layers.length > 40 && runs.length > 0 && runs.at(-1)[0].summary === layer.summary)
      runs.at(-1).push(layer);
    else
      runs.push([layer]);
  const row = run => {
    const sum = key => run.reduce((total, layer) => total + layer[key], 0);
    return [
      run.length > 1 ? `${run[0].name} to ${run.at(-1).name}` : run[0].name,
      run.length > 1 ? `${count(run.length)} layers` : run[0].type,
      keyed(FATES[run[0].fates[0]], run[0].summary), size(sum('activation_bytes')),
      size(sum('parameter_bytes')), count(sum('recomputed_ops')), size(sum('onDisk'))
    ];
  };
  const tallyOf = fate => count(layers.filter(layer => layer.fates.includes(fate)).length);
  const tally = Object.keys(FATES).map(fate => [FATES[fate], `${fate} ${tallyOf(fate)}`]);
  const headings = ['layer', 'type', 'plan', 'activations', 'weights', 'ops recomputed', 'on disk'];
  return section(
      'layers', 'Layers', 'What each leaves for its backward pass, for one micro-batch.',
      legend(tally, 'Number of layers:'), plot.canvas, table(headings, runs.map(row)));
}
