/** What an error adds when a refused session does not run on the fallback. */
import {messageOf, refusalIn} from '../../onnx/errors';

function advising(error: unknown, advice: string): unknown {
  return refusalIn(error) === null ? error : new Error(`${messageOf(error)}\n${advice}`, {cause: error});
}

export function suggestFallback(error: unknown): never {
  throw advising(error, 'Set env.fallback before `create` to run such a session on onnxruntime. Under the bundler plugin, ' +
      'install onnxruntime-web.');
}

export function pastTrial(error: unknown): unknown {
  return advising(error, 'A session moves to env.fallback only until a run of it has succeeded.');
}

export function failTwice(refusal: unknown, failure: unknown): never {
  throw new AggregateError([refusal, failure], `${messageOf(refusal)}\nThe fallback failed too: ${messageOf(failure)}`, {cause: failure});
}
