/** What the operators share that take a state and give the next one. */
import type {NamedAttrMap, Tensor} from '@tensorflow/tfjs-core';
import type {Dims} from '../../symbolic/dim';
import {checkSupported} from '../errors';
import type {GraphNode} from '../lowering/graph_node';
import {ownKernel} from '../values/own_kernel';
import {assertShape} from '../values/rearrange';
import {fillTensor} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';

/** For attributes of which only the default is supported. */
export function assertDefaults(node: GraphNode, defaults: Readonly<Record<string, number>>): void {
  for (const [name, fallback] of Object.entries(defaults)) {
    const given = node.int(name) ?? fallback;
    checkSupported(given === fallback, () => `its ${name} is ${given}, and only ${fallback} is supported`);
  }
}

export function stateOrZeros(state: OnnxValue|undefined, shape: Dims): OnnxValue {
  assertShape('state', state, shape);
  return state ?? OnnxValue.of(fillTensor(shape, 0));
}

/** The outputs and the next state. Undefined where the caller must compose them, as it must for empty inputs. */
export function kernelWithState(
    name: string, inputs: Readonly<Record<string, OnnxValue|undefined>>, layer: object): OnnxValue[]|undefined {
  const given = Object.entries(inputs).filter((entry): entry is [string, OnnxValue] => entry[1] !== undefined);
  if (given.some(([, value]) => value.isEmpty)) return undefined;
  const tensors = Object.fromEntries(given.map(([key, value]) => [key, value.tensor()]));
  const results = ownKernel(name, tensors, {layer} as unknown as NamedAttrMap) as unknown as Tensor[]|undefined;
  return results?.map(result => OnnxValue.of(result));
}
