/**
 * Gives a session's work to this engine, or to the fallback where this engine refuses it. Many refusals need real inputs, so a session
 * is on trial until a run has succeeded. Only that long does it keep its model's file, and copy its feeds.
 */
import type {InferenceSession, InferenceSessionHandler, SessionHandler} from 'onnxruntime-common';
import {check, refusalIn} from '../onnx/errors';
import type {FileAccess} from '../onnx/load';
import type {SessionEngine} from './api';
import {type Engine, engineOn, NoDevice} from './engine';
import {env, type Settings} from './env';
import {failTwice, pastTrial, suggestFallback} from './fallback/advice';
import {ModelFiles} from './fallback/model_files';
import {FallbackSession} from './fallback/session';
import {hostCopiesOf} from './fallback/tensors';
import type {Creation, Inspector} from './inspect/inspector';
import {deviceIn} from './options';
import {Progress} from './progress';
import {Session} from './session';

type Options = InferenceSession.SessionOptions;
type Handler = Router|Session|FallbackSession;
type Run = [feeds: SessionHandler.FeedsType, fetches: SessionHandler.FetchesType, options: InferenceSession.RunOptions];

interface Trial {
  readonly engine: Engine;
  /** `start` is when its loading began. */
  open(refusal: unknown, start: number): Promise<FallbackSession>;
}

const OWN_ENGINE: SessionEngine = Object.freeze({name: 'webgpu-custom', reason: null});

let sessionsMade = 0;

/** Null if the machine has no device. */
async function engineBeside(refusal: unknown, options: Options): Promise<Engine|null> {
  try {
    return refusalIn(refusal) instanceof NoDevice ? null : await engineOn(deviceIn(options));
  } catch (error) {
    if (error instanceof NoDevice) return null;
    throw error;
  }
}

/** The handler of a session that runs on this engine, and has a fallback. */
class Router implements InferenceSessionHandler {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  /** Sessions that only the runs under way still need. */
  private readonly left: InferenceSessionHandler[] = [];
  private running = 0;
  private isReleased = false;
  private lastMove: Promise<unknown> = Promise.resolve();

  constructor(public current: Session|FallbackSession, private trial: Trial|null) {
    [this.inputNames, this.outputNames] = [current.inputNames, current.outputNames];
    [this.inputMetadata, this.outputMetadata] = [current.inputMetadata, current.outputMetadata];
  }

  async run(feeds: Run[0], fetches: Run[1], options: Run[2]): Promise<SessionHandler.ReturnType> {
    const {current, trial} = this;
    const copies = trial && hostCopiesOf(feeds, trial.engine);
    // Nobody awaits them unless the run is refused.
    copies?.catch(() => undefined);
    this.running++;
    try {
      const results = await current.run(feeds, fetches, options);
      this.trial = null;
      return results;
    } catch (error) {
      if (trial === null || refusalIn(error) === null) throw pastTrial(error);
      const moving = this.lastMove.then(async () => this.runOnFallback(trial, error, [await copies as Run[0], fetches, options]));
      this.lastMove = moving.then(() => undefined, () => undefined);
      return await moving;
    } finally {
      if (--this.running === 0) for (const session of this.left.splice(0)) await session.dispose();
    }
  }

  async dispose(): Promise<void> {
    [this.trial, this.isReleased] = [null, true];
    await this.current.dispose();
  }

  startProfiling(): void {
    this.current.startProfiling();
  }

  endProfiling(): void {
    this.current.endProfiling();
  }

  /** The session moves only if the run succeeds there, so that one bad call does not leave it on the slower engine. */
  private async runOnFallback(trial: Trial, refusal: unknown, run: Run): Promise<SessionHandler.ReturnType> {
    const {current} = this;
    if (current instanceof FallbackSession) return current.run(...run);
    const fallback = await trial.open(refusal, performance.now()).catch(error => failTwice(refusal, error));
    const results = await fallback.run(...run).catch(async error => {
      await fallback.dispose();
      return failTwice(refusal, error);
    });
    [this.current, this.trial] = [fallback, null];
    current.inspector.handOver(fallback.inspector);
    this.left.push(this.isReleased ? fallback : current);
    return results;
  }
}

async function choose(access: FileAccess, source: string|Uint8Array, options: Options, settings: Settings): Promise<Handler> {
  const {fallback, addNumLogitsToKeep = false} = settings;
  const creation: Creation = {number: ++sessionsMade, source, options, start: performance.now()};
  if (fallback == null) return Session.create(access, creation, settings).catch(suggestFallback);
  const files = new ModelFiles(access, source, options);
  const open = async (refusal: unknown, start: number): Promise<FallbackSession> => FallbackSession.create(await files.whole(),
      {fallback, refusal, creation: {...creation, start}, addNumLogitsToKeep, engine: await engineBeside(refusal, options)});
  try {
    const session = await Session.create(files, creation, settings);
    return new Router(session, {engine: session.engine, open});
  } catch (error) {
    if (refusalIn(error) === null) throw error;
    // A missing or damaged file has its own error.
    await files.whole();
    return await open(error, creation.start).catch(failure => failTwice(error, failure));
  } finally {
    files.close();
  }
}

export async function createHandler(
    access: FileAccess, source: string|Uint8Array, options: Options,
    {fallback, addNumLogitsToKeep}: Settings): Promise<InferenceSessionHandler> {
  const {onProgress = env.onProgress} = options;
  for (const [name, value] of Object.entries({'onProgress': onProgress, 'env.fallback': fallback})) {
    check(value == null || typeof value === 'function', () => `Cannot create the session: ${name} must be a function`);
  }
  const progress = new Progress(onProgress);
  const handler = await choose(access, source, {...options, onProgress: progress.report}, {fallback, addNumLogitsToKeep})
      .finally(() => progress.end());
  try {
    progress.complete();
  } catch (error) {
    await handler.dispose();
    throw error;
  }
  (handler instanceof Router ? handler.current : handler).inspector.begin();
  return handler;
}

/** What runs a session now: a Session, a FallbackSession, or the handler of a backend that the application registered. */
export function handlerOf(session: InferenceSession): InferenceSessionHandler {
  const {handler} = session as unknown as {handler: InferenceSessionHandler};
  return handler instanceof Router ? handler.current : handler;
}

export function engineOf(session: InferenceSession): SessionEngine|undefined {
  const handler = handlerOf(session);
  return handler instanceof FallbackSession ? handler.identity : handler instanceof Session ? OWN_ENGINE : undefined;
}

export function inspectorOf(session: InferenceSession): Inspector|undefined {
  return (handlerOf(session) as Partial<Session>).inspector;
}
