/** `accelerate`: makes the methods of models replay, with no change to the code that calls them. */
import {baseWith, watchCopyOfCore, watchStatesOf} from '../../backend/patches';
import {inspectedIn} from '../sessions';
import {patchGraphModel} from './graph_model';
import {layersIn, type LayersModel} from './layers';
import {chooseInnerModel, patchLayersModel, patchSequential} from './layers_model';
import {choose, replayerOf} from './registry';

export interface AccelerateOptions {
  /** Promises that custom layers and ops depend only on their inputs, their weights and their own fields. */
  readonly replayCustomCode?: boolean;
}

/** Marks ONNX models, whose class is in a bundle of its own. They replay by themselves, and this property says why one did not. */
const ONNX_MODEL = Symbol.for('tfjs-backend-webgpu-custom.OnnxModel');

/** Classes are known by their methods, as a library may bring its own minified copy of them. Returns whether it is of a model. */
function patchClassOf(object: object): boolean {
  if (ONNX_MODEL in object) return true;
  if ('predictLoop' in object) {
    patchLayersModel(baseWith(object, 'predictLoop') as object);
    if ('pop' in object) patchSequential(baseWith(object, 'pop') as object);
  } else if ('executeAsync' in object && 'loadSync' in object) {
    patchGraphModel(baseWith(object, 'loadSync') as object);
  } else {
    return false;
  }
  return true;
}

function isObject(item: unknown): item is object {
  return typeof item === 'object' && item !== null;
}

/**
 * Makes a GraphModel or a LayersModel replay its GPU work once it is warm, and returns it. Given an object that has
 * those classes, such as `tf`, it does so for all their models. What cannot be replayed runs as before.
 */
export function accelerate<Target extends object>(target: Target, {replayCustomCode = false}: AccelerateOptions = {}): Target {
  const {GraphModel, LayersModel, Sequential} = (target ?? {}) as Record<string, {prototype?: unknown}|undefined>;
  const found = [target, GraphModel?.prototype, LayersModel?.prototype, Sequential?.prototype].filter(isObject).filter(patchClassOf);
  if (found.length === 0) {
    throw new Error(target instanceof Promise ? 'accelerate was given a promise. Await the model first.' :
        'accelerate takes a GraphModel, a LayersModel, or an object that has one of those classes. ' +
        '@tensorflow/tfjs-core has neither: pass @tensorflow/tfjs, tfjs-converter or tfjs-layers.');
  }
  for (const each of found) choose(each, replayCustomCode === true);
  watchCopyOfCore(target);
  if ('predictLoop' in target) {
    chooseInnerModel(target as unknown as LayersModel);
    layersIn(target as unknown as LayersModel).forEach(watchStatesOf);
  }
  return target;
}

/** Why the last call of a model, or of an `/ort` session, was not a replay, or null if it was one. */
export function whyEager(model: object): string|null {
  const session = inspectedIn(model, 'whyEager');
  if (session !== null) return session.whyEager;
  if (!isObject(model) || !('execute' in model)) throw new Error('whyEager takes a model or a session.');
  if (ONNX_MODEL in model) return model[ONNX_MODEL] as string|null;
  const {model: inner} = model as Partial<LayersModel>;
  const replayers = [model, inner as unknown].filter(isObject).flatMap(each => replayerOf(each) ?? []);
  return replayers.length === 0 ? 'it was not given to accelerate' : replayers.sort((a, b) => b.lastCall - a.lastCall)[0].reason;
}
