/** What an operator makes of a node. */
import type {Tensor} from '@tensorflow/tfjs-core';
import type {GraphNode} from '../lowering/graph_node';
import {Run, type Wired} from '../running/slots';
import type {ControlRun, Routine} from '../running/steps';
import type {ItemType} from '../values/sequence';
import type {OnnxValue, Shape} from '../values/value';

export type {Run};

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

/** Each list has slots. */
export interface Flow {
  /** The inputs on whose elements the outputs depend. Shape has none. */
  readonly sources: readonly number[];
  /** The inputs whose elements the operator needs in JavaScript. */
  readonly sizes: readonly number[];
  readonly outputs: readonly number[];
}

/** A subgraph as its operator sees it. */
export interface Body extends Wired {
  /** As far as the file declares them. */
  readonly inputRanks: readonly (number|undefined)[];
  /** Of its outputs. */
  readonly types: readonly ItemType[];
  /** Of its outputs, as far as the file declares them. -1 stands for a dynamic size. */
  readonly shapes: readonly (Shape|null)[];
}

/** What an operator with subgraphs makes of a node. */
export interface Control {
  /** Of its outputs. */
  readonly types: readonly ItemType[];
  /** How values pass into its bodies, around them and out of them. */
  readonly flows: readonly Flow[];
  /** Takes the bodies in the order in which the operator asked for them. */
  runWith(bodies: readonly Routine[]): ControlRun;
  /** For an If, the body that gives its outputs when its first input has this value. */
  readonly branchFor?: (condition: number) => number;
}

/** `wired` has the node's slots, and the types of its inputs. */
export type ControlOperator = (
    node: GraphNode, wired: Wired & {readonly types: readonly ItemType[]},
    bodyOf: (attribute: string, inputTypes: readonly ItemType[]) => Body) => Control;
