/** As much of a backend as the imported cpu kernels use. A data id is the data itself, so nothing needs freeing. */
import {buffer, type DataType, type Rank, type TensorBuffer, type TensorInfo, util} from '@tensorflow/tfjs-core';
import type {HostArray} from '../../graph/value';

interface Data {
  readonly values: HostArray;
}

export const scratchBackend = {
  data: {get: (dataId: object): Data => dataId as Data},
  write: (values: HostArray): Data => ({values}),
  makeTensorInfo(shape: number[], dtype: DataType, values: HostArray|string[]): TensorInfo {
    const isText = dtype === 'string' && typeof values[0] === 'string';
    return {dataId: {values: isText ? (values as string[]).map(text => util.encodeString(text)) : values}, shape, dtype};
  },
  /** Strings never come here: `moveOnHost` numbers them. */
  bufferSync: ({dataId, shape, dtype}: TensorInfo): TensorBuffer<Rank> =>
      buffer(shape, dtype as 'float32', (dataId as Data).values as Float32Array),
  incRef: (): void => undefined,
  disposeIntermediateTensorInfo: (): void => undefined,
};
