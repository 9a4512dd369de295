/** Kernels that always run on the host: they work on strings, or their output's shape depends on their input's values. */
import {broadcastArgsConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/BroadcastArgs';
import {nonMaxSuppressionV3Config} from '@tensorflow/tfjs-backend-cpu/dist/kernels/NonMaxSuppressionV3';
import {nonMaxSuppressionV4Config} from '@tensorflow/tfjs-backend-cpu/dist/kernels/NonMaxSuppressionV4';
import {nonMaxSuppressionV5Config} from '@tensorflow/tfjs-backend-cpu/dist/kernels/NonMaxSuppressionV5';
import {raggedGatherConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/RaggedGather';
import {raggedRangeConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/RaggedRange';
import {raggedTensorToTensorConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/RaggedTensorToTensor';
import {sparseFillEmptyRowsConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/SparseFillEmptyRows';
import {sparseReshapeConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/SparseReshape';
import {staticRegexReplaceConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/StaticRegexReplace';
import {stringNGramsConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/StringNGrams';
import {stringSplitConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/StringSplit';
import {stringToHashBucketFastConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/StringToHashBucketFast';
import {uniqueConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Unique';
import type {KernelConfig, TensorInfo} from '@tensorflow/tfjs-core';
import {moveOnHost, runOnHost} from '../../ops/host';
import {type Kernel, kernel} from '../kernel';

function hostKernel(config: KernelConfig, run: typeof runOnHost): Kernel {
  return kernel(config.kernelName, (inputs, attrs, _, backend) => {
    // The ragged kernels have inputs that are lists, which arrive as tensors.
    const operands = Object.entries(inputs).map(([key, input]) =>
        [key, Array.isArray(input) ? input.map((tensor: TensorInfo) => backend.operandOf(tensor)) : input] as const);
    return run(config, Object.fromEntries(operands), attrs, backend);
  });
}

export const HOST_KERNELS = [
  ...[
    broadcastArgsConfig, nonMaxSuppressionV3Config, nonMaxSuppressionV4Config, nonMaxSuppressionV5Config, raggedRangeConfig,
    sparseReshapeConfig, staticRegexReplaceConfig, stringNGramsConfig, stringSplitConfig, stringToHashBucketFastConfig, uniqueConfig,
  ].map(config => hostKernel(config, runOnHost)),
  ...[raggedGatherConfig, raggedTensorToTensorConfig, sparseFillEmptyRowsConfig].map(config => hostKernel(config, moveOnHost)),
];
