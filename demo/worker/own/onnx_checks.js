/** Damage that no engine can get past. What only this package's loader refuses is left for onnxruntime-web to try. */
import {TensorProto_DataLocation} from 'onnx-buf';
import {within} from '../../../src/onnx/errors.ts';
import {hasElementType} from '../../../src/onnx/file/element_types.ts';
import {assertHeld, externalFilesOf} from '../../../src/onnx/file/external_data.ts';
import {initializersOf} from '../../../src/onnx/file/sparse.ts';
import {assertComplete, declaredShape} from '../../../src/onnx/file/tensor_data.ts';
import {refuseBadWeights} from './bad_downloads.js';
import {nodeInCycle} from './cycles.js';
import {findWeightFiles} from './weight_files.js';

const isExternal = ({dataLocation}) => dataLocation === TensorProto_DataLocation.EXTERNAL;
const locationOf = ({externalData}) => externalData.find(({key}) => key === 'location')?.value ?? '';
const subgraphsOf = ({attribute}) => attribute.flatMap(({g}) => g ?? []);
const hasKnownSize = ({dataType}) => hasElementType(dataType);

function tensorsOf({initializer = [], node}) {
  const attributes = node.flatMap(({attribute}) => attribute);
  return [...initializer, ...attributes.flatMap(({t, g}) => t ?? (g === undefined ? [] : tensorsOf(g)))];
}

function makersOf(graph) {
  const makers = new Map();
  for (const node of graph.node) {
    for (const name of node.output.filter(each => each !== '')) {
      if (makers.has(name)) throw new Error(`two nodes give ${name}.`);
      makers.set(name, node);
    }
  }
  return makers;
}

/** A branch or a loop's body may also read the `outer` names. Gives those that it does read. */
export function checkConnections(graph, outer = ['']) {
  const makers = makersOf(graph);
  const own = new Set([...makers.keys(), ...[...graph.input, ...initializersOf(graph)].map(({name}) => name)]);
  const known = new Set([...outer, ...own]);
  const describe = ({opType, name, output}) => `the ${opType} node ${name || `that gives ${output[0]}`}`;
  for (const node of graph.node) {
    const unknown = node.input.find(name => !known.has(name));
    if (unknown !== undefined) throw new Error(`${describe(node)} reads ${unknown}, and nothing has that name.`);
  }
  const absent = graph.output.find(({name}) => !known.has(name));
  if (absent !== undefined) throw new Error(`no node gives its output ${absent.name}.`);
  const reads = graph.node.map(node => [...node.input, ...subgraphsOf(node).flatMap(subgraph => checkConnections(subgraph, known))]);
  const circular = nodeInCycle(new Map(graph.node.map((node, i) => [node, reads[i].map(name => makers.get(name))])));
  if (circular !== undefined) throw new Error(`its graph has a cycle: ${describe(circular)} needs its own result.`);
  return [...reads.flat(), ...graph.output.map(({name}) => name)].filter(name => !own.has(name));
}

/** Checks that every tensor has all its data. Gives the files of external data, as `findWeightFiles` does. */
export async function checkedWeightFiles({graph, functions}, model, files) {
  const tensors = [graph, ...functions].flatMap(tensorsOf);
  for (const tensor of tensors.filter(each => !isExternal(each) && hasKnownSize(each))) {
    within(`tensor '${tensor.name}'`, () => assertComplete(tensor, declaredShape(tensor)));
  }
  const partsByPath = new Map([...Map.groupBy(tensors.filter(isExternal), locationOf)]
      .map(([path, inFile]) => [path, [...externalFilesOf(inFile.filter(hasKnownSize)).values()].flat()]));
  const found = findWeightFiles([...partsByPath.keys()], model, files);
  for (const [path, parts] of partsByPath) await refuseBadWeights(found.get(path), size => assertHeld(parts, size));
  return found;
}
