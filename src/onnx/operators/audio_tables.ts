/** Window functions and the mel filter bank. They depend only on sizes, so they are computed in JavaScript, mostly at load. */
import {tensor} from '@tensorflow/tfjs-core';
import {product, range} from '../../arithmetic';
import {check, shapeText} from '../errors';
import {elementType, FLOAT} from '../file/element_types';
import {assertAtMost, MOST_ENTRIES} from '../limits';
import type {GraphNode} from '../lowering/graph_node';
import {OnnxValue} from '../values/value';
import {converted} from './conversion';
import type {Operator, Operators} from './operator';

/** `fill` gets the entries as zeros. */
type Tabulator = (shape: number[], fill: (entries: Float32Array) => void) => OnnxValue;

function tabulatorOf(node: GraphNode): Tabulator {
  const code = node.int('output_datatype');
  const type = node.resultType = code === undefined ? FLOAT : elementType(code);
  return (shape, fill) => {
    check(shape.every(size => size >= 0), () => `${shapeText(shape)} is not a list of sizes`);
    assertAtMost(product(shape), MOST_ENTRIES, 'entries');
    const entries = new Float32Array(product(shape));
    fill(entries);
    return converted(OnnxValue.of(tensor(entries, shape)), FLOAT, type);
  };
}

/** The coefficients are those of the cosines of 0, 1, 2, ... turns over the window. */
function cosineWindow(coefficientsOf: (node: GraphNode) => number[]): Operator {
  return node => {
    const [tabulate, coefficients, isPeriodic] = [tabulatorOf(node), coefficientsOf(node), node.flag('periodic', true)];
    return size => tabulate([size.number()], entries => {
      const step = 2 * Math.PI / (isPeriodic ? entries.length : entries.length - 1);
      entries.forEach((_, i) => entries[i] = coefficients.reduce((sum, factor, turns) => sum + factor * Math.cos(turns * i * step), 0));
    });
  };
}

/** Each band is a triangle between the centres of its neighbours. The mel scale is the logarithm of 1 + hertz / 700. */
const MelWeightMatrix: Operator = node => {
  const tabulate = tabulatorOf(node);
  return (...inputs) => {
    const [bands, length, rate, ...edges] = inputs.map(input => input.number());
    const bins = Math.floor(length / 2) + 1;
    const binOf = (hertz: number): number => Math.floor((length + 1) * hertz / rate);
    check(rate > 0 && edges[0] <= edges[1] && edges.map(binOf).every(bin => bin >= 0 && bin < bins), () =>
        `the edges of ${edges.join(' and ')} Hz do not suit a dft_length of ${length} at a sample_rate of ${rate}`);
    const [low, high] = edges.map(hertz => Math.log1p(hertz / 700));
    return tabulate([bins, bands], entries => {
      for (let band = 0; band < bands; band++) {
        const [left, centre, right] = range(3).map(i => binOf(700 * Math.expm1(low + (band + i) * (high - low) / (bands + 2))));
        for (let bin = left; bin < right; bin++) {
          entries[bin * bands + band] = bin < centre ? (bin - left) / (centre - left) : (right - bin) / (right - centre);
        }
        entries[centre * bands + band] = 1;
      }
    });
  };
};

export const AUDIO_TABLES: Operators = {
  BlackmanWindow: cosineWindow(() => [0.42, -0.5, 0.08]),
  HammingWindow: cosineWindow(node => node.opset < 29 ? [25 / 46, -21 / 46] : [node.float('alpha') ?? 0.54, -(node.float('beta') ?? 0.46)]),
  HannWindow: cosineWindow(() => [0.5, -0.5]),
  MelWeightMatrix,
};
