/** Passes failures, and checks that may yet fail, from a dispatch's inputs to the outputs that are computed from them. */
import {Check, mergeChecks, NO_CHECKS} from './checks';
import type {DeviceBuffer} from './device_buffer';
import type {PlanStep} from './plan';

function withChecksOf(buffer: DeviceBuffer, checks: readonly Check[], label: string): readonly Check[] {
  if (buffer.failure !== null) return [Check.failure(label, buffer.failure)];
  if (buffer.checks.length === 0) return checks;
  if (buffer.checks.every(check => check.state === 'passed')) buffer.checks = NO_CHECKS;
  return mergeChecks(checks, buffer.checks);
}

/** `own` are the checks on the dispatch itself. Returns false if none of its outputs can be right. */
export function passOnChecks(step: PlanStep, buffers: readonly DeviceBuffer[], own: readonly Check[]): boolean {
  const {label, readCount, sources} = step;
  let ofAll = own;
  const dependencies = step.updatesInPlace ? buffers.length : readCount;
  for (let i = 0; i < dependencies; i++) ofAll = withChecksOf(buffers[i], ofAll, label);
  let isWorthRunning = false;
  for (let i = readCount; i < buffers.length; i++) {
    const output = buffers[i];
    output.checks = ofAll === own || sources === null ?
        ofAll : sources[i - readCount].reduce((checks, source) => withChecksOf(buffers[source], checks, label), own);
    isWorthRunning ||= output.failure === null && (output.checks.length === 0 || !output.hasFailed);
  }
  return isWorthRunning;
}
