/** A group of rows: its mean speed-ups, and a chart for each row. */
import {element} from './dom.js';
import {counted, formatRatio} from './format.js';
import {meanSpeedUp} from './ratios.js';
import {rowChart} from './row_chart.js';

const MEANS = [
  ['stock WebGPU’s speed', 'custom', 'stock'],
  ['WebGL’s speed', 'custom', 'webgl'],
  ['stock’s speed, with capture', 'captured', 'stock'],
  ['stock’s speed on the first frame', 'custom', 'stock', 'firstMs'],
];

function meanTile(rows, [title, ...comparison]) {
  const mean = meanSpeedUp(rows, ...comparison);
  return mean && element('li', {}, element('b', {}, formatRatio(mean.ratio)), ` ${title} `,
      rows.length > 1 && element('small', {}, mean.rows > 1 ? `geometric mean of ${mean.rows} rows` : counted(mean.rows, 'row')));
}

/** Gives the `node`, and `update(row, absence)`, which draws a row again. */
export function groupView(rows) {
  const [{group, checkedAgainst}] = rows;
  const charts = new Map(rows.map(row => [row, rowChart(row, 'waiting')]));
  const means = element('ul', {className: 'means'});
  const node = element('div', {className: 'group'},
      element('h3', {}, group),
      element('p', {className: 'about'}, 'Longer bars are faster, and stock WebGPU is 1×. ',
          checkedAgainst !== undefined && `A ✓ means that the result agrees with ${checkedAgainst}.`),
      means,
      element('div', {className: 'charts'}, [...charts.values()]));
  const update = (row, absence) => {
    const chart = rowChart(row, absence);
    charts.get(row).replaceWith(chart);
    charts.set(row, chart);
    means.replaceChildren(...MEANS.flatMap(mean => meanTile(rows, mean) ?? []));
  };
  return {node, update};
}
