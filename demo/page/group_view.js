/** A group of rows: its mean speed-ups, and a chart for each row. */
import {element} from './dom.js';
import {counted, formatRatio} from './format.js';
import {baselineOf, meanSpeedUp} from './ratios.js';
import {rowChart} from './row_chart.js';

const MEANS = [
  ['stock WebGPU’s speed', 'custom', 'stock'],
  ['WebGL’s speed', 'custom', 'webgl'],
  ['onnxruntime-web’s speed', 'custom', 'onnxruntime'],
  ['stock’s speed, with accelerate', 'accelerated', 'stock'],
  ['stock’s speed, with capture', 'captured', 'stock'],
  ['stock’s speed on the first frame', 'custom', 'stock', 'firstMs'],
];
const MEANS_FROM_COLD = [['stock WebGPU', 'stock'], ['WebGL', 'webgl'], ['onnxruntime-web', 'onnxruntime']].flatMap(([name, key]) => [
  [`${name}’s speed from cold`, 'custom', key],
  [`${name}’s speed after the first call`, 'custom', key, 'laterMeanMs'],
]);

function meanTile(rows, [title, ...comparison]) {
  const mean = meanSpeedUp(rows, ...comparison);
  return mean && element('li', {}, element('b', {}, formatRatio(mean.ratio)), ` ${title} `,
      rows.length > 1 && element('small', {}, mean.rows > 1 ? `geometric mean of ${mean.rows} rows` : counted(mean.rows, 'row')));
}

function caption(row) {
  const {checkedAgainst, tolerance, needsFeature, isFromCold} = row;
  const within = tolerance === undefined ? '' : `, to within ${tolerance * 100}% of the largest value`;
  return element('p', {className: 'about'},
      isFromCold && 'Every call has a new size, and nothing is warmed up: the mean includes the first call, compiling and every stall. ',
      `Longer bars are faster, and ${baselineOf(row).label.replace('Stock', 'stock')} is 1×. `,
      needsFeature === 'shader-f16' && 'Only this backend multiplies in f16: the others have no such mode, and run in float32. ',
      checkedAgainst !== undefined && `A ✓ means that the result agrees with ${checkedAgainst}${within}.`);
}

/** Gives the `node`, and `update(row, absence)`, which draws a row again. */
export function groupView(rows) {
  const charts = new Map(rows.map(row => [row, rowChart(row, 'waiting')]));
  const means = element('ul', {className: 'means'});
  const node = element('div', {className: 'group'},
      element('h3', {}, rows[0].group),
      caption(rows[0]),
      means,
      element('div', {className: 'charts'}, [...charts.values()]));
  const update = (row, absence) => {
    const chart = rowChart(row, absence);
    charts.get(row).replaceWith(chart);
    charts.set(row, chart);
    means.replaceChildren(...(row.isFromCold ? MEANS_FROM_COLD : MEANS).flatMap(mean => meanTile(rows, mean) ?? []));
  };
  return {node, update};
}
