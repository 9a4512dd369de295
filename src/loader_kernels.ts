/** Importing this gives the backend what only ONNX models reach. The loader does, so that other pages do not download it. */
import {addKernels} from './backend/register';
import {REWRITES} from './compiler/rewrite';
import {attendInPlace} from './compiler/rewrites/attention_layouts';
import {widenInLoads} from './compiler/rewrites/byte_loads';
import {multiplyBytes} from './compiler/rewrites/byte_products';
import {attendToCaches} from './compiler/rewrites/caches';
import {readExpertsInPlace} from './compiler/rewrites/experts';
import {joinFewRows} from './compiler/rewrites/few_rows';
import {multiplyIntegers} from './compiler/rewrites/integer_products';
import {ontoMatrices} from './compiler/rewrites/matrix_products';
import {carryStates} from './compiler/rewrites/states';
import {LOADER_MEANINGS} from './compiler/select/loader_meanings';
import {MEANINGS} from './compiler/select/meanings';
import {ASSERTION_KERNELS} from './kernels/assertions';
import {ATTENTION_KERNELS} from './kernels/attention';
import {EXPERT_KERNELS} from './kernels/experts';
import {PACKED_KERNELS} from './kernels/packed';
import {QUANTIZATION_KERNELS} from './kernels/quantization';
import {RECURRENCE_KERNELS} from './kernels/recurrence';
import {STATE_KERNELS} from './kernels/states';
import {SYMBOLIC_KERNELS} from './kernels/symbolic';
import {VISION_KERNELS} from './kernels/vision';

export {backendForReplay, reasonToRunOps, settingsOf} from './capture/recordings';
export type {Patience} from './compiler/plan_variants';
export type {Origin} from './graph/lineage';
export {belongsOnHost, MOST_PREFERRED_ON_HOST, preferringHost, prefersHost} from './ops/host';
export type {Pipeline} from './runtime/execute/pipeline_cache';
export {madeUpTensor} from './capture/symbolic/made_up';
export {withChunk, withRoomInCaches} from './capture/symbolic/chunks';
export {SymbolicRecorder} from './capture/symbolic/recorder';
export type {SymbolicRecording} from './capture/symbolic/recording';
export {canLoop, type RecurrenceAttrs} from './kernels/recurrence';
export {type CellActivation, type CellKind, GATES} from './programs/recurrent/cell';
export type {Gate} from './programs/experts/product';
export {MOST_ROUTED_EXPERTS} from './programs/experts/routing';
export {type CausalConv, historyOf} from './programs/states/causal_conv';
export {LARGEST_LINEAR_KEY, type LinearLayer, MOST_LINEAR_TOKENS, outputHeadsOf} from './programs/states/linear_attention';
export {writeWeight} from './ops/packed';
export {wordOfSeed} from './ops/random';
export {SeedSeries} from './ops/seed_series';
export {Chores} from './chores';
export {Caller} from './runtime/execute/caller';
export {LARGEST_DECODER_HEAD} from './programs/attention/attention';
export type {Sections} from './programs/attention/rotary';
export type {ResizeLine} from './programs/image/resize_axes';
export {CODE_TABLES} from './wgsl/code_tables';
export type {RoiSampling} from './programs/image/roi_align';
export type {SlidingWindow} from './programs/window/window';

Object.assign(MEANINGS, LOADER_MEANINGS);
// After attention is found, and before the rewrites that put work into loads and stores. Subgroup matrices are faster than bytes.
REWRITES.splice(REWRITES.indexOf(attendInPlace), 1,
    attendToCaches, attendInPlace, multiplyIntegers, widenInLoads, joinFewRows, ontoMatrices, multiplyBytes, readExpertsInPlace,
    carryStates);
addKernels([
  ATTENTION_KERNELS, ASSERTION_KERNELS, PACKED_KERNELS, QUANTIZATION_KERNELS, RECURRENCE_KERNELS, SYMBOLIC_KERNELS, VISION_KERNELS,
  EXPERT_KERNELS, STATE_KERNELS,
].flat());
