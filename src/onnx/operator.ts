/** What an operator makes of a node. */
import type {Tensor} from '@tensorflow/tfjs-core';
import type {GraphNode} from './graph_node';
import type {OnnxValue} from './value';

/** An optional input that the node leaves out is undefined. */
export type Run = (...inputs: OnnxValue[]) => OnnxValue|OnnxValue[];

/** Keeps a tensor for as long as the `Run` that is being made. */
export type Hold = (tensor: Tensor) => Tensor;

/** An operator that first rearranges its weights: once at load if they are constant, and otherwise in every run. */
export interface WithWeights {
  /** Their positions among the inputs. `Run` gets the other inputs, in their order. */
  readonly weights: readonly number[];
  prepare(hold: Hold, ...weights: OnnxValue[]): Run;
}

export type Operator = (node: GraphNode) => Run|WithWeights;
export type Operators = Readonly<Record<string, Operator>>;
