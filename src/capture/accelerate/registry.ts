/** Which models are accelerated. The patches are on their classes, so they see every other model too. */
import {type Method, wrapMethod} from '../../backend/patches';
import {type Inspection, Replayer} from './replayer';

/** For each model or prototype that was given to `accelerate`, whether custom code may be replayed. */
const chosen = new WeakMap<object, boolean>();
const replayers = new WeakMap<object, Replayer>();

/** A later choice can only allow more. */
export function choose(modelOrPrototype: object, replaysCustomCode: boolean): void {
  chosen.set(modelOrPrototype, replaysCustomCode || chosen.get(modelOrPrototype) === true);
}

/** Undefined for a model that is not accelerated. */
export function choiceFor(model: object): boolean|undefined {
  let choice: boolean|undefined;
  for (let each: object|null = model; each !== null && !choice; each = Object.getPrototypeOf(each) as object|null) {
    choice = chosen.get(each) ?? choice;
  }
  return choice;
}

export function replayerOf(model: object): Replayer|null {
  const choice = choiceFor(model);
  if (choice === undefined) return null;
  let replayer = replayers.get(model);
  if (replayer?.replaysCustomCode !== choice) {
    replayer?.clear();
    replayers.set(model, replayer = new Replayer(choice));
  }
  return replayer;
}

export function freeRecordings(model: object|null|undefined): void {
  if (model != null) replayers.get(model)?.clear();
}

export function replayMethod<Model extends object>(prototype: object, name: string, inspect: (model: Model) => Inspection): void {
  wrapMethod<Model>(prototype, name, original => replaying(name, original, inspect));
}

export function replaying<Model extends object>(
    name: string, original: Method<Model>, inspect: (model: Model) => Inspection): Method<Model> {
  return function(...args) {
    const replayer = replayerOf(this);
    if (replayer === null) return original.apply(this, args);
    return replayer.call({name, run: original.bind(this), inspect: () => inspect(this)}, args);
  };
}

export function freeOnDispose(prototype: object): void {
  wrapMethod<{model?: object}>(prototype, 'dispose', original => function(...args) {
    freeRecordings(this);
    // A Sequential never disposes the model that does its work.
    freeRecordings(this.model);
    return original.apply(this, args);
  });
}
