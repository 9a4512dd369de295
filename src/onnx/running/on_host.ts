/**
 * Runs a small model on data that comes from the host and goes back there, as a sampler's TopK does, with no trip to the GPU. It has only
 * operators whose results are the same in both places. A node whose result is large after all is still computed on the GPU.
 */
import {backend as activeBackend, env, type Tensor, tidy} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../../api';
import {MOST_PREFERRED_ON_HOST, preferringHost} from '../../loader_kernels';
import type {LoweredGraph} from '../lowering/lower';
import {hostTensor} from '../values/host_ranking';
import type {NumberArray} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {execute} from './execution';
import type {Step} from './slots';

const MOST_NODES = 16;
/** One pass over more than this takes longer than the trip. */
const MOST_SCANNED = 2 ** 19;

/** Their result is their input. */
const RESHAPING = ['Flatten', 'Identity', 'Reshape', 'Squeeze', 'Unsqueeze'];
/** They make little of a large input, in at most one pass. */
const PICKING = ['ArgMax', 'ArgMin', 'Shape', 'Size', 'Slice', 'TopK'];
/** They are fast enough only on small inputs. */
const COMPUTING = [
  'Add', 'And', 'Cast', 'Ceil', 'Concat', 'Equal', 'Floor', 'Gather', 'Greater', 'GreaterOrEqual', 'Less', 'LessOrEqual', 'Max', 'Min',
  'Mul', 'Neg', 'Not', 'Or', 'Split', 'Sub', 'Transpose',
];
const OPERATORS = new Set([...RESHAPING, ...PICKING, ...COMPUTING]);

/** `sizeOf` gives the number of an input's elements, or Infinity if the host does not have them. */
export function suitsHost({main, inputNames, tensors}: LoweredGraph, sizeOf: (input: string) => number): boolean {
  const steps = main.steps as readonly Step[];
  if (steps.length > MOST_NODES || !steps.every(({opType}) => OPERATORS.has(opType as string))) return false;
  if (!env().getBool('WEBGPU_CPU_FORWARD')) return false;
  const backend = activeBackend() as WebGPUCustomBackend;
  const isSmall = (weight: Tensor): boolean => OnnxValue.of(weight).size <= MOST_PREFERRED_ON_HOST && backend.hostCopyOf(weight) !== null;
  const sizes = inputNames.map(sizeOf);
  if (!tensors.every(isSmall) || !(sizes.reduce((sum, size) => sum + size, 0) <= MOST_SCANNED)) return false;
  const large = new Set(main.inputs.filter((_, i) => sizes[i] > MOST_PREFERRED_ON_HOST));
  for (const {opType, inputs, outputs} of steps) {
    if (!inputs.some(slot => large.has(slot))) continue;
    if (COMPUTING.includes(opType as string)) return false;
    if (RESHAPING.includes(opType as string)) large.add(outputs[0]);
  }
  return true;
}

/** The inputs may hold arrays of the application's, of which nothing is needed once this has returned. */
export function executeOnHost(graph: LoweredGraph, inputs: readonly Tensor[]): Tensor[] {
  const backend = activeBackend() as WebGPUCustomBackend;
  const borrowed = inputs.map(input => backend.hostCopyOf(input));
  const results = tidy(() => preferringHost(() => execute({graph, inputs, replayer: null})).map(result => {
    const host = backend.hostCopyOf(result) as NumberArray|null;
    return host !== null && borrowed.includes(host) ? hostTensor(host.slice(), OnnxValue.of(result).shape, result.dtype) : result;
  }));
  if (results.some(result => backend.hostCopyOf(result) === null)) backend.graph.computeAll();
  return results;
}
