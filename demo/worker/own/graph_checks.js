/** TF.js takes a graph on trust, and fails later with no word of the cause. */
import {counted} from '../../page/format.js';
import {nodeInCycle} from './cycles.js';

/** Those for which TF.js has no default that works. */
const NEEDED_ATTRIBUTES = [
  [/^(Avg|Max)Pool(3D|WithArgmax)?$/, ['ksize', 'strides', 'padding']],
  [/^(Conv[23]D|DepthwiseConv2d(Native)?)$/, ['strides', 'padding', 'dilations']],
  [/^(_FusedConv2D|FusedDepthwiseConv2dNative)$/, ['strides', 'padding', 'fused_ops']],
  [/^(Conv2DBackpropInput|Conv2dTranspose)$/, ['strides', 'padding']],
  [/^Dilation2D$/, ['strides', 'rates', 'padding']],
  [/^_FusedMatMul$/, ['fused_ops']],
  [/^Cast$/, ['DstT']],
  [/^Split$/, ['num_split']],
  [/^DepthToSpace$/, ['block_size', 'data_format']],
  [/^MirrorPad$/, ['mode']],
  [/^Einsum$/, ['equation']],
  [/^ImageProjectiveTransformV3$/, ['interpolation', 'fill_mode']],
  [/^(Stateless)?If$/, ['then_branch', 'else_branch']],
  [/^(Stateless)?While$/, ['cond', 'body']],
  [/^Enter$/, ['frame_name']],
  [/^TensorArray(Gather)?V3$/, ['dtype']],
  [/^(EmptyTensorList|TensorList(Reserve|FromTensor|Stack|GetItem|Gather))$/, ['element_dtype']],
];

/** An input is a node's name, with ^ before it if it only orders the nodes, and perhaps an output after it. */
export const nodeNameOf = input => input.replace(/^\^/, '').split(':')[0];

/** A loop goes back from a NextIteration to a Merge. */
function refuseCycle(nodes, owner) {
  const returns = new Set(nodes.filter(({op}) => op === 'NextIteration').map(({name}) => name));
  const sourcesOf = ({op, input}) => (input ?? []).map(nodeNameOf).filter(source => op !== 'Merge' || !returns.has(source));
  const circular = nodeInCycle(new Map(nodes.map(node => [node.name, sourcesOf(node)])));
  if (circular !== undefined) throw new Error(`${owner} has a cycle: the node ${circular} needs its own result.`);
}

export function checkGraph({modelTopology: {node: nodes, library}, weightSpecs, signature, userDefinedMetadata}) {
  if (!Array.isArray(nodes) || nodes.length === 0) throw new Error('its graph has no nodes.');
  const ops = new Map();
  for (const [i, node] of nodes.entries()) {
    if (typeof node?.name !== 'string') throw new Error(`node ${i + 1} of its graph has no name.`);
    const {name, op, input} = node;
    if (typeof op !== 'string') throw new Error(`the node ${name} has no op.`);
    if (ops.has(name)) throw new Error(`two nodes are named ${name}.`);
    const hasInputs = input == null || (Array.isArray(input) && input.every(each => typeof each === 'string'));
    if (!hasInputs) throw new Error(`the input of the node ${name} is not a list of names.`);
    ops.set(name, op);
  }
  const weights = new Set(weightSpecs.map(({name}) => name));
  const checkRead = (reader, input) => {
    const name = nodeNameOf(input);
    if (!ops.has(name)) throw new Error(`${reader} ${name}, and no node has that name.`);
    if (ops.get(name) === 'Const' && !input.startsWith('^') && !weights.has(name)) {
      throw new Error(`the constant ${name} is not in its weightsManifest.`);
    }
  };
  for (const {name, input} of nodes) for (const each of input ?? []) checkRead(`the node ${name} reads`, each);
  refuseCycle(nodes, 'its graph');
  for (const each of library?.function ?? []) refuseCycle(each.nodeDef ?? [], `its function ${each.signature?.name}`);
  // Inputs that nothing reads are pruned from a graph, and stay in its signature.
  const {outputs} = userDefinedMetadata?.signature ?? signature ?? {};
  for (const [key, output] of Object.entries(outputs ?? {})) checkRead('its signature has the output', String(output?.name ?? key));
}

function checkAttributes({name, op, attr}, functions) {
  const needed = NEEDED_ATTRIBUTES.find(([ops]) => ops.test(op))?.[1] ?? [];
  const missing = needed.filter(key => Object.keys(attr?.[key] ?? {}).length === 0);
  if (missing.length > 0) throw new Error(`the ${op} node ${name} has no ${missing.join(' or ')} in its attr.`);
  const absent = needed.map(key => attr[key].func?.name).find(called => called !== undefined && !functions.has(called));
  if (absent !== undefined) throw new Error(`the ${op} node ${name} calls ${absent}, and no function has that name.`);
}

/** `inputParams` is the converter's list of what the op reads. A list of tensors may be empty. */
function checkInputCount({name, op, input}, {inputParams}) {
  const places = Object.values(inputParams).filter(({type}) => type !== 'tensors').map(({inputIndexStart}) => inputIndexStart);
  const needed = Math.max(0, ...places.map(place => place < 0 ? -place : place + 1));
  const count = (input ?? []).filter(each => !each.startsWith('^')).length;
  if (count < needed) throw new Error(`the ${op} node ${name} needs ${counted(needed, 'input')}, and has ${count}.`);
}

/** Checks the nodes that the outputs of a loaded `model` need. TF.js never runs the others. */
export function checkOps(model, {node: nodes, library}) {
  const byName = new Map(nodes.map(node => [node.name, node]));
  const functions = new Map(library?.function?.map(({signature, nodeDef}) => [signature.name, nodeDef ?? []]));
  const given = new Set(model.inputs.map(({name}) => name));
  const needed = new Set(model.outputs.map(({name}) => name));
  for (const name of needed) {
    if (given.has(name)) continue;
    const [node, mapped] = [byName.get(name), model.executor.graph.nodes[name]];
    // The converter lists its ops nowhere, but gives each that it knows a category.
    if (mapped.category === undefined) throw new Error(`TF.js has no op ${node.op}, which the node ${name} is.`);
    checkAttributes(node, functions);
    checkInputCount(node, mapped);
    for (const input of node.input ?? []) needed.add(nodeNameOf(input));
  }
  for (const node of [...functions.values()].flat()) checkAttributes(node, functions);
}
