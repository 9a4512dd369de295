/** Sparse initializers and constants give what dense ones do. */
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs-core';
import {AttributeProto_AttributeType as Kind, ModelProtoSchema, SparseTensorProtoSchema, TensorProto_DataType as Code} from 'onnx-buf';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {times} from '../support/case_parts.js';
import {data, int64, modelBytes, node, noise, runHere, runOnOnnxRuntime, tensorProto, typedArrayOf} from '../support/onnx_models.js';

const sparse = (values, indices, shape) =>
  create(SparseTensorProtoSchema, {values: tensorProto('w', values), indices: tensorProto('', indices), dims: shape.map(BigInt)});

function withSparse(weight, graph = {nodes: [node('Cast', ['w'], 'y', {to: Code.FLOAT})]}) {
  const model = fromBinary(ModelProtoSchema, modelBytes(graph));
  model.graph.sparseInitializer.push(weight);
  return toBinary(ModelProtoSchema, model);
}

const valuesOf = async (source, options) => [...(await runHere(source, {}, options))[0].values];

describeOnGpu('sparse tensors', {}, () => {
  beforeEach(() => tf.setBackend(BACKEND));

  it('agree with onnxruntime, by places and by coordinates', async () => {
    const inputs = {x: noise([2, 20])};
    for (const indices of [int64(3, 45, 599), data('int64', [0, 3, 1, 15, 19, 29], [3, 2])]) {
      const bytes = withSparse(sparse(noise([3], 1), indices, [20, 30]), {nodes: [node('MatMul', ['x', 'w'], 'y')], inputs});
      assertSameResults(await runHere(bytes, inputs), await runOnOnnxRuntime(bytes, inputs), 1e-5);
    }
  });

  it('have every width of element, raw or listed', async () => {
    const listed = (type, fields) => ({type, shape: [2], values: [], fields});
    for (const values of [
      ...['float64', 'int8', 'int16', 'int32', 'int64'].map(type => data(type, [-2, 3])), data('float16', [0xc000, 0x4200]),
      listed('float32', {floatData: [-2, 3]}), listed('int64', {int64Data: [-2n, 3n]}),
      listed('int8', {dataType: Code.INT4, int32Data: [0x3e]}),
    ]) {
      expect(await valuesOf(withSparse(sparse(values, int64(1, 4), [5])))).withContext(values.type).toEqual([0, -2, 0, 0, 3]);
    }
    expect(await valuesOf(withSparse(sparse(data('float32', []), int64(), [2])))).toEqual([0, 0]);
  });

  it('are the value of a Constant', async () => {
    const attribute = [{name: 'sparse_value', type: Kind.SPARSE_TENSOR, sparseTensor: sparse(data('float32', [7]), int64(2), [2, 2])}];
    expect(await valuesOf(modelBytes({nodes: [node('Constant', [], 'y', {}, {attribute})]}))).toEqual([0, 0, 7, 0]);
  });

  it('stay on the host where other weights stream to the GPU', async () => {
    const count = 20000;
    const [values, indices] = [data('float32', times(count, i => i)), data('int64', times(count, i => 2 * i))];
    // Weights stream once the host has kept its share.
    const ballast = {type: 'uint8', shape: [24 * 2 ** 20], values: [], fields: {rawData: new Uint8Array(24 * 2 ** 20)}};
    const graph = {nodes: [node('Gather', ['w', 'at'], 'y')], weights: {ballast, at: int64(2 * count - 2, 3, 4)}};
    const fields = {rawData: new Uint8Array(), dataLocation: 1, externalData: [{key: 'location', value: 'values'}]};
    for (const own of [values, {...values, fields}]) {
      const file = new Blob([withSparse(sparse(own, indices, [2 * count]), graph)]);
      expect(await valuesOf(file, {externalData: {values: new Blob([typedArrayOf(values)])}})).toEqual([count - 1, 0, 2]);
    }
  });

  it('are refused where they do not fit', async () => {
    for (const [cause, indices, shape] of [
      [/sparse tensor 'w': the index 4 is out of range for an axis of 4/, int64(0, 4), [2, 2]],
      [/index 2 is out of range for an axis of 2/, data('int64', [0, 0, 0, 2], [2, 2]), [2, 2]],
      [/index -1 is out of range/, int64(-1, 0), [4]],
      [/indices of shape \[3\] do not suit 2 values/, int64(0, 1, 2), [4]],
      [/indices cannot be of type float/, noise([2]), [4]],
      [/is too large/, int64(0, 1), [2 ** 20, 2 ** 20]],
    ]) {
      await expectAsync(valuesOf(withSparse(sparse(noise([2]), indices, shape)))).toBeRejectedWithError(cause);
    }
  });
});
