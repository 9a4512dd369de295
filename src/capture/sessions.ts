/**
 * How `whyEager` and `listDispatches` reach the sessions of `/ort`. Those may be in another bundle, so both sides meet at shared
 * symbols, and pass only plain data.
 */
import type {DispatchTiming} from '../runtime/execute/timing';
import type {OnnxNode} from '../runtime/plan';

export interface Dispatch {
  /** The TF.js kernels that were fused into it. */
  readonly ops: string[];
  /** The nodes of an ONNX model that it computes, wholly or in part. */
  readonly nodes: OnnxNode[];
  readonly wgsl: string;
  readonly workgroups: [number, number, number];
  /** Null on a device with no timestamp queries. */
  readonly gpuMs: number|null;
}

/** @internal */
export function dispatchOf({step: {kernels, code, workgroups}, nodes, ms}: DispatchTiming): Dispatch {
  return {ops: [...kernels], nodes: [...nodes], wgsl: code, workgroups: [...workgroups], gpuMs: Number.isNaN(ms) ? null : ms};
}

/** @internal */
export interface Inspected {
  readonly whyEager: string|null;
  /** Null for a session on this engine. */
  readonly fallbackReason: string|null;
}

/** @internal A call of `listDispatches` that is under way. */
export interface Listing {
  /** Null for all sessions. */
  readonly only: Inspected|null;
  /** Each run of a session adds its own. */
  readonly runs: Promise<Dispatch[]>[];
  /** Set by a run on the fallback. */
  fallbackReason?: string|null;
}

/** @internal The property of an InferenceSession of `/ort` that has its Inspected. */
export const INSPECTED = Symbol.for('tfjs-backend-webgpu-custom.Inspected');
const SHARED = Symbol.for('tfjs-backend-webgpu-custom.listing');

/** @internal */
export const shared = (globalThis as Record<symbol, {listing: Listing|null}|undefined>)[SHARED] ??= {listing: null};

/** @internal Null for what is no InferenceSession at all. */
export function inspectedIn(session: unknown, caller: string): Inspected|null {
  const {[INSPECTED]: inspected, run, inputNames} = (session ?? {}) as {[INSPECTED]?: Inspected, run?: unknown, inputNames?: unknown};
  if (inspected !== undefined) return inspected;
  if (typeof run !== 'function' || inputNames === undefined) return null;
  throw new Error(`${caller} was given a session of onnxruntime itself, and not of tfjs-backend-webgpu-custom/ort.`);
}
