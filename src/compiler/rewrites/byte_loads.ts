/**
 * Fusion puts elementwise work into the earliest store, which would keep bytes less their zero point, or times their scale, in words.
 * Where a later dispatch reads such a value, it loads the bytes and widens them itself.
 */
import {MatMulProblem} from '../../programs/gemm/mat_mul';
import {WidenFormula} from '../../programs/packed/widen';
import {stagedLayout} from '../../tuning/gemm';
import {byteValuesOf} from '../byte_values';
import {Keep, neededOf, type NodeList, type PlanNode, recomputed, usersOf} from '../node';
import {isMeaning} from '../operation';
import {unpackOperation} from '../primitive';
import {isBoundByDispatches} from '../select/quantization';
import type {RewriteContext} from './context';

const PRODUCTS = ['conv', 'depthwise', 'integerProduct', 'matMul'] as const;

function isProduct({operation}: PlanNode): boolean {
  return PRODUCTS.some(name => isMeaning(operation, name));
}

/** By slot, the place of the last meaning whose store could compute it: -1 if it follows none, and Infinity behind a view of one. */
function stagesOf({nodes, order}: NodeList): number[] {
  const stages = nodes.map(() => -1);
  order.forEach((slot, place) => {
    const {operation, inputs} = nodes[slot];
    const latest = Math.max(-1, ...inputs.map(input => stages[input]));
    stages[slot] = operation?.kind === 'meaning' ? place : operation?.kind === 'view' && latest >= 0 ? Infinity : latest;
  });
  return stages;
}

/** By slot, whether it leads to a product with no other meaning between. What leads only to reductions is left to their loads already. */
function feedsProducts({nodes, order}: NodeList): boolean[] {
  const feeds: boolean[] = [];
  for (const slot of [...order].reverse()) {
    const node = nodes[slot];
    if (node.operation?.kind === 'meaning' ? isProduct(node) : feeds[slot]) node.inputs.forEach(input => feeds[input] = true);
  }
  return feeds;
}

export function widenInLoads(list: NodeList, {profile}: RewriteContext): NodeList {
  const bytes = byteValuesOf(list);
  if (bytes.size === 0) return list;
  const {nodes, order} = list;
  const [users, stages, feeds] = [usersOf(list), stagesOf(list), feedsProducts(list)];
  /** If the value is this op of another and of nothing but scalars, those inputs. */
  const inputsOf = (slot: number, name: string): readonly number[]|null => {
    const {operation, inputs, dtype} = nodes[slot];
    const isScalar = (input: number): boolean => nodes[input].isHostScalar && nodes[input].dtype === dtype;
    return operation?.kind === 'elementwise' && operation.name === name && inputs.slice(1).every(isScalar) ? inputs : null;
  };
  /** A small matMul saves a dispatch by quantizing in its loads where no store can, and a tiny one may take in the layer before. */
  const needsStoredOperand = (user: number, followsStore: boolean): boolean => {
    const {operation} = nodes[user];
    if (!isMeaning(operation, 'matMul')) return isProduct(nodes[user]);
    const problem = new MatMulProblem(operation.attrs);
    return followsStore ? stagedLayout(problem, profile) === null : !isBoundByDispatches(problem, profile);
  };
  const widening = (slot: number): PlanNode => {
    const node = nodes[slot];
    const [floats, scale] = inputsOf(slot, 'Multiply') ?? [];
    const centered = scale === undefined ? slot : inputsOf(floats, 'ToFloat')?.[0];
    if (centered === undefined || nodes[centered].dtype !== 'int32' || node.keep !== Keep.No) return node;
    const [steps, zeroPoint] = inputsOf(centered, 'Sub') ?? [centered];
    if (steps === slot || !bytes.has(steps) || nodes[steps].operation?.kind === 'view') return node;
    const followsStore = stages[steps] >= 0 && stages[steps] < Infinity;
    // Floats are widened only where a later store takes them, as a shortcut is added to a later layer's result.
    const isReadLater = (user: number): boolean => scale === undefined ? needsStoredOperand(user, followsStore) :
        followsStore && nodes[user].operation?.kind === 'elementwise' && feeds[user] && stages[user] > stages[steps];
    if (!users[slot].every(isReadLater)) return node;
    const formula = new WidenFormula(zeroPoint !== undefined, scale !== undefined);
    return recomputed(node, unpackOperation(formula), [steps, zeroPoint, scale].filter(input => input !== undefined));
  };
  return neededOf(nodes.map((_, slot) => widening(slot)), order);
}
