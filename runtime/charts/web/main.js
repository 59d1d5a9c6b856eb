// Puts the page together from the parts that it holds.

function planSections(plan) {
  const [training, history, minimum, failure] =
      ['training', 'history', 'minimum', 'failure'].map(part);
  return [
    figures([
      ['budget', size(plan.budget_bytes)], ['predicted peak', size(plan.predicted_peak_bytes)],
      training && ['measured peak', size(training.measured_peak_bytes)],
      ['strategy', plan.strategy],
      ['micro-batch', `${count(plan.micro_batch)} of ${count(plan.batch)}`],
      ['extra compute', percent(plan.extra_compute)],
      ['predicted step', duration(plan.predicted_step_seconds)],
      training?.median_step_seconds > 0 &&
          ['measured step', duration(training.median_step_seconds)],
      plan.offload_bytes > 0 && ['on disk', size(plan.offload_bytes)],
      plan.ranks > 1 && ['rank', `0 of ${plan.ranks}`]
    ]),
    minimum &&
        note(
            `This run does not fit. The smallest budget that works is ${minimum / 2 ** 20}MiB.`,
            true),
    failure && note(`This run failed: ${failure}`, true),
    note([element('b', {}, 'What would help most. '), plan.advice]),
    (training || failure) && trainingSections(plan, history, training), ...stepSections(plan)
  ];
}

document.title = `${part('title')} · Snug`;
const comparison = part('comparison');
const content = comparison ? comparisonSections(comparison) : planSections(part('plan'));
document.querySelector('main').append(element('h1', {}, part('title')), ...content.filter(Boolean));
