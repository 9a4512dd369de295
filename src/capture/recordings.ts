/** The recordings of one function, and what tells its calls apart. */
import {backend as activeBackend, engine, env, Tensor, Variable} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../backend/backend';
import {flag} from '../flags';
import {isTensor, mapLeaves, outlineOf} from './containers';
import type {Recording} from './recording';
import type {Call} from './trace';

const MAX_RECORDINGS = 64;

/** The active backend, unless a gradient tape or a capture around this call must see the ops themselves. */
export function backendForReplay(): WebGPUCustomBackend|null {
  const backend = activeBackend();
  return backend instanceof WebGPUCustomBackend && backend.graph.recorder === null && !engine().isTapeOn() ? backend : null;
}

/** What a plan depends on besides its ops. */
export function settingsOf({graph}: WebGPUCustomBackend): unknown[] {
  const flags = ['WEBGPU_CUSTOM_FUSION', 'WEBGPU_CUSTOM_MIXED_PRECISION', 'WEBGPU_CUSTOM_FLOAT16_STORAGE'] as const;
  return [graph.runtime.choices.version, ...flags.map(flag)];
}

/** Why the ops themselves must run now, whatever the model. */
export function reasonToRunOps({graph}: WebGPUCustomBackend): string|null {
  const {DEBUG, KEEP_INTERMEDIATE_TENSORS, WEBGPU_ENGINE_COMPILE_ONLY} = env().getFlags();
  if (engine().state.profiling || DEBUG || KEEP_INTERMEDIATE_TENSORS) return 'tf.profile or a debugging flag watches each op';
  if (graph.listObservers.size > 0 || WEBGPU_ENGINE_COMPILE_ONLY) return 'its ops are being tuned or compiled';
  return graph.runtime.lifetime.hasEnded ? 'the device is lost' : null;
}

export interface KeyedCall extends Call {
  /** Equal for calls that one recording serves. */
  readonly key: string;
}

/** A variable, and a tensor that is passed twice, count by identity, because gradients and assignments go by it. */
export function callOf<Args extends unknown[]>(fn: (...args: Args) => unknown, args: Args): KeyedCall {
  const places = new Map<Tensor, number>();
  const key = outlineOf(args, item => {
    if (!(item instanceof Tensor)) return null;
    if (places.has(item)) return `input ${places.get(item)}`;
    places.set(item, places.size);
    return item instanceof Variable ? `variable ${item.id}` : `${item.dtype}[${item.shape.join()}]`;
  });
  const run: Call['run'] = others => fn(...mapLeaves(args, isTensor, input => others[places.get(input) as number]) as Args);
  return {key, inputs: [...places.keys()], run};
}

export class Recordings {
  /** The most recently used comes first. */
  private entries: {readonly key: string, readonly recording: Recording}[] = [];

  /** Past `most`, the one that was unused for longest goes, and is made again when it is needed. */
  constructor(private readonly most = MAX_RECORDINGS) {}

  find(key: string, backend: WebGPUCustomBackend): Recording|null {
    const index = this.entries.findIndex(entry => entry.key === key && entry.recording.assumptions.fit);
    if (index < 0) return null;
    const {recording} = this.entries[index];
    if (recording.backend !== backend || recording.assumptions.areBroken) {
      this.remove(recording);
      return this.find(key, backend);
    }
    if (index > 0) this.entries.unshift(...this.entries.splice(index, 1));
    return recording;
  }

  add(key: string, recording: Recording): Recording {
    this.entries.unshift({key, recording});
    if (this.entries.length > this.most) this.entries.pop()?.recording.dispose();
    return recording;
  }

  remove(recording: Recording): void {
    this.entries = this.entries.filter(entry => entry.recording !== recording);
    recording.dispose();
  }

  clear(): void {
    for (const {recording} of this.entries.splice(0)) recording.dispose();
  }
}
