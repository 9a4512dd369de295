/** Importing this gives the backend what only ONNX models reach. The loader does, so that other pages do not download it. */
import {addKernels} from './backend/register';
import {REWRITES} from './compiler/rewrite';
import {joinFewRows} from './compiler/rewrites/few_rows';
import {LOADER_MEANINGS} from './compiler/select/loader_meanings';
import {MEANINGS} from './compiler/select/meanings';
import {ATTENTION_KERNELS} from './kernels/attention';
import {GUARD_KERNELS} from './kernels/guards';
import {PACKED_KERNELS} from './kernels/packed';
import {NAN_POOLING_KERNELS} from './kernels/pooling';
import {QUANTIZATION_KERNELS} from './kernels/quantization';

export {SeedSeries} from './ops/seed_series';

Object.assign(MEANINGS, LOADER_MEANINGS);
// After attention, and before the rewrites that put work into loads and stores.
REWRITES.splice(1, 0, joinFewRows);
addKernels([...ATTENTION_KERNELS, ...GUARD_KERNELS, ...NAN_POOLING_KERNELS, ...PACKED_KERNELS, ...QUANTIZATION_KERNELS]);
