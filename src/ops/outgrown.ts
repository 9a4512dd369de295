/** Work on small integer tensors is done on the host, and on the GPU once they grow. Its universal shaders are compiled with the others. */
import {Graph} from '../graph/graph';
import {type Operand, operand} from '../graph/operand';
import {Snapshot} from '../graph/snapshot';
import {Value} from '../graph/value';
import type {Dim} from '../symbolic/dim';

type Inputs<D extends Dim> = Readonly<Record<string, Operand<D>>>;

/** A vector up to this length is most likely a shape, which will not grow. */
const LONGEST_SHAPE = 8;

function mayGrow({shape, value}: Operand<Dim>): boolean {
  return value.size > 0 && (shape.length > 1 || value.size > LONGEST_SHAPE);
}

/** Only a scalar has data. */
function placeholderFor<D extends Dim>({shape, value: {size, dtype, host}}: Operand<D>): Operand<D> {
  const value = new Value(size, dtype);
  if (shape.length === 0) value.host = host;
  return operand(value, shape);
}

/** `onGpu` adds the nodes for what the host has just done. With the types of the inputs, `name` decides their shaders. */
export function noteHostWork<D extends Dim>(
    graph: Graph, name: string, inputs: Inputs<D>, onGpu: (inputs: Inputs<D>, graph: Graph) => Operand<Dim>): void {
  const operands = Object.values(inputs);
  if (graph.origin !== null || graph.recorder !== null || !operands.some(mayGrow) || operands.some(x => x.dtype === 'string')) return;
  const kind = [name, ...operands.map(({dtype, shape}) => `${dtype} ${shape.length === 0}`)].join();
  graph.plans.universals.addSpare(kind, () => {
    const placeholders = Object.fromEntries(Object.entries(inputs).map(([key, input]) => [key, placeholderFor(input)]));
    return new Snapshot([onGpu(placeholders, new Graph(graph.runtime)).value], true).describe();
  });
}
