/** An ONNX model. Its file is read apart from any engine, so that one may race it when another refuses it. */
import {decodeModel} from '../../../src/onnx/file/decode.ts';
import {signatureOf} from '../../../src/onnx/lowering/signature.ts';
import {tableRowsOf} from './index_inputs.js';
import {checkConnections, checkedWeightFiles} from './onnx_checks.js';

const KEEPS_VALUES = /^(Cast|Identity|Reshape|Flatten|Squeeze|Unsqueeze|Transpose|Slice|Expand|Tile|DequantizeLinear)$/;
const DRAWS = /^(Random|Bernoulli|Multinomial)/;

function stepsOf({initializer, node: nodes}) {
  const shapes = new Map(initializer.map(({name, dims}) => [name, dims.map(Number)]));
  return nodes.flatMap(({opType, input, output, attribute}) => {
    if (/^(Cast|Identity|DequantizeLinear)$/.test(opType) && shapes.has(input[0])) shapes.set(output[0], shapes.get(input[0]));
    const rowsOf = table => shapes.get(table)?.at(Number(attribute.find(({name}) => /^(gather_)?axis$/.test(name))?.i ?? 0));
    if (/^Gather(BlockQuantized)?$/.test(opType)) return {from: input[1], rows: rowsOf(input[0])};
    if (/EmbedLayerNormalization$/.test(opType)) return [2, 4].map((table, i) => ({from: input[i], rows: rowsOf(input[table])}));
    return KEEPS_VALUES.test(opType) ? {from: input[0], to: output[0]} : [];
  });
}

/** An input's `type`, such as int64, and its `dims`, which may be names, are the file's own. Its `dtype` is that of its TF.js tensor. */
export async function readOnnx(model, files) {
  const bytes = new Uint8Array(await model.file.arrayBuffer());
  const decoded = decodeModel(bytes);
  const {inputs, declaredInputs, outputs} = signatureOf(decoded.graph);
  checkConnections(decoded.graph);
  const steps = stepsOf(decoded.graph);
  return {
    format: 'ONNX', bytes, found: await checkedWeightFiles(decoded, model, files), outputNames: outputs.map(({name}) => name),
    inputs: declaredInputs.map(({name, type, dims}, i) => ({...inputs[i], type: type.name, dims, tableRows: tableRowsOf(name, steps)})),
    isRandom: decoded.graph.node.some(({opType}) => DRAWS.test(opType)),
  };
}

/** The weights go to the active backend. */
export async function loadOnnx({bytes, found, inputs, outputNames}) {
  const {loadOnnxModel} = await import('tfjs-backend-webgpu-custom/onnx');
  const externalData = Object.fromEntries([...found].map(([path, {file}]) => [path.replaceAll('\\', '/'), file]));
  const model = await loadOnnxModel(bytes, {externalData}).catch(error => {
    throw new Error(error.message.replace(/^Cannot load the ONNX model: /, ''));
  });
  return {
    model,
    execute(tensors) {
      const outputs = model.execute(Object.fromEntries(inputs.map(({name}, i) => [name, tensors[i]])));
      return outputNames.map(name => outputs[name]);
    },
  };
}
