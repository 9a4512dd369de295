/** Builds small models of the converter's format. */
import {loadGraphModelSync} from '@tensorflow/tfjs-converter';

const TYPES = {float32: 'DT_FLOAT', int32: 'DT_INT32', string: 'DT_STRING', bool: 'DT_BOOL'};

/** `inputs` has dtypes by name, `weights` has [shape, values, dtype], and `nodes` has [op, input names, attributes]. */
export function graphArtifacts({inputs, weights = {}, nodes, ...others}) {
  const typed = dtype => ({dtype: {type: TYPES[dtype]}});
  const specs = Object.entries(weights).map(([name, [shape, , dtype = 'float32']]) => ({name, shape, dtype}));
  const words = Object.values(weights).flatMap(([, values, dtype]) =>
    [...new Int32Array((dtype === 'int32' ? Int32Array : Float32Array).from(values).buffer)]);
  const node = [
    ...Object.entries(inputs).map(([name, dtype]) => ({name, op: 'Placeholder', attr: typed(dtype)})),
    ...specs.map(({name, dtype}) => ({name, op: 'Const', attr: typed(dtype)})),
    ...Object.entries(nodes).map(([name, [op, input, attr = {}]]) => ({name, op, input, attr})),
  ];
  return {modelTopology: {node, versions: {producer: 1}}, weightSpecs: specs, weightData: Int32Array.from(words).buffer, ...others};
}

export function graphModel(description) {
  return loadGraphModelSync(graphArtifacts(description));
}
