/** The loop of an ONNX model's recurrent layer. */
import {addNode, type Operand} from '../graph/operand';
import {fill, sliceAxis} from '../ops/views';
import {CELL_ACTIVATIONS} from '../programs/recurrent/cell';
import {MOST_RECURRENT_UNITS, PLANES, type RecurrentLayer} from '../programs/recurrent/recurrence';
import {add, type Dim} from '../symbolic/dim';
import {STARTS_DISPATCH, symbolicKernel} from './kernel';

export type RecurrenceAttrs = Pick<RecurrentLayer, 'cell'|'reversals'>;

export function canLoop({cell}: RecurrenceAttrs, hiddenSize: number): boolean {
  return hiddenSize <= MOST_RECURRENT_UNITS && cell.activations.flat().every(({name}) => Object.hasOwn(CELL_ACTIVATIONS, name));
}

export const RECURRENCE_KERNELS = [
  // The inputs are those of its program. It gives the outputs of all time steps, and both last states as one time step each.
  symbolicKernel<RecurrenceAttrs>('Recurrence', ({projected, weights, hidden, memory, unitWeights, lengths}, attrs, graph) => {
    const [steps, batch] = projected.shape;
    const layer = {...attrs, hiddenSize: weights.shape[1], hasUnitWeights: unitWeights !== undefined, hasLengths: lengths !== undefined};
    const zeros = fill(graph, [add(steps, PLANES.outputs), ...hidden.shape], 0, 'float32');
    const inputs = [projected, weights, hidden, memory, unitWeights, lengths, zeros].filter(input => input !== undefined);
    const all = addNode(graph, 'recurrence', {layer, steps, batch}, inputs, zeros.shape, 'float32');
    const planes = (first: number, count: Dim): Operand<Dim> => sliceAxis(graph, all, 0, first, count);
    return [planes(PLANES.outputs, steps), planes(PLANES.hidden, 1), planes(PLANES.memory, 1)];
  }, STARTS_DISPATCH),
];
