/** Makes a recording from a rehearsal and two traces, which must agree. */
import type {Optimizer, Variable} from '@tensorflow/tfjs-core';
import {sameNumbers} from '../arithmetic';
import type {WebGPUCustomBackend} from '../backend/backend';
import type {NumericArray, Value} from '../graph/value';
import {withoutEviction} from '../memoize';
import {Assumptions} from './assumptions';
import {isTensor, outlineOf} from './containers';
import {withFixedSettings} from './fixed_settings';
import {atLaterStep, type Rate, ratesOf, withOtherRates} from './optimizers';
import {type RateUse, Recording} from './recording';
import {RealCall, rehearse} from './rehearsal';
import {type Call, disposeTrace, refuse, type TensorSlots, type Trace, trace} from './trace';

function sameConstant(a: Value, b: Value|undefined): boolean {
  if (a === b) return true;
  if (a.host === null || b?.host == null) return false;
  return a.dtype === 'string' ? String(a.host) === String(b.host) : sameNumbers(a.host as NumericArray, b.host as NumericArray);
}

function outlineOfTrace({inputs, variablesRead, variablesWritten, states, optimizerSteps, result}: Trace): string {
  const byId = (variables: ReadonlyMap<Variable, TensorSlots>): unknown => [...variables].map(([{id}, slots]) => [id, slots]);
  const stateSlots = states.map(({before, after}) => [before, after]);
  return outlineOf(
      [inputs, byId(variablesRead), byId(variablesWritten), stateSlots, optimizerSteps.length, result],
      item => isTensor(item) ? `tensor ${item.id}` : null);
}

/**
 * Compares a trace at the real rates with one in which each of `rates` was its probe. Returns the constants that are a
 * rate or its negative, or else why the two differ.
 */
function compare(real: Trace, probed: Trace, rates: readonly Rate[]): RateUse[]|string {
  if (!sameNumbers(real.signature, probed.signature) || outlineOfTrace(real) !== outlineOfTrace(probed)) {
    return 'two calls with the same inputs ran different ops or returned different things';
  }
  const numberIn = (value: Value|undefined): number => value?.isHostScalar && value.dtype === 'float32' ? value.host?.[0] as number : NaN;
  const uses: RateUse[] = [];
  for (const [slot, value] of probed.constants) {
    const other = real.constants.get(slot);
    if (sameConstant(value, other)) continue;
    const rate = rates.find(({probe}) => probe === Math.abs(numberIn(value)));
    const sign = Math.sign(numberIn(value));
    if (rate === undefined || numberIn(other) !== Math.fround(sign * rate.current)) {
      return 'it makes or uses tensors whose values change from call to call, such as JavaScript randomness, a counter ' +
          'or an optimizer\'s iterations';
    }
    uses.push({slot, rate, sign});
  }
  return uses;
}

/** Returns why there is no recording, if a second trace does not confirm the first. */
function confirm(backend: WebGPUCustomBackend, call: Call, first: Trace, optimizers: Optimizer[], rates: Rate[]): Recording|string {
  const second = withOtherRates(rates, () => atLaterStep(optimizers, () => trace(backend, call)));
  const uses = rates.some(rate => rate.isReadElsewhere) ? 'it computes with a learning rate' : compare(first, second, rates);
  if (typeof uses !== 'string') return new Recording(backend, second, uses, new Assumptions(backend, first, second, optimizers, rates));
  disposeTrace(backend, second);
  return uses;
}

/** For a function that has run before, uses no optimizer, and is known to do the same each time. */
export function recordInOneRun(backend: WebGPUCustomBackend, call: Call): Recording {
  const only = trace(backend, call);
  return new Recording(backend, only, [], new Assumptions(backend, only, only, [], []));
}

/** With `mayRun`, a function whose optimizer is out of reach is run once instead of refused. */
export function record(backend: WebGPUCustomBackend, given: Call): Recording;
export function record(backend: WebGPUCustomBackend, given: Call, mayRun: true): Recording|RealCall;
export function record(backend: WebGPUCustomBackend, given: Call, mayRun = false): Recording|RealCall {
  const call = withFixedSettings(given);
  return withoutEviction(() => {
    const optimizers = rehearse(backend, call, mayRun);
    if (optimizers instanceof RealCall) return optimizers;
    const first = trace(backend, call);
    try {
      const rates = ratesOf(optimizers);
      let outcome = confirm(backend, call, first, optimizers, rates);
      // A function that computes with a rate in JavaScript is recorded for that one rate.
      if (typeof outcome === 'string' && rates.length > 0) outcome = confirm(backend, call, first, optimizers, []);
      return typeof outcome === 'string' ? refuse(outcome) : outcome;
    } finally {
      disposeTrace(backend, first);
    }
  });
}
