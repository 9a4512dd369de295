/** Checks of a value's numbers. Those on the host throw at once, and those on the GPU fail the reads that depend on them. */
import {backend, customGrad, engine, type NamedAttrMap, type Tensor} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../api';
import '../../loader_kernels';
import type {Origin} from '../../loader_kernels';
import {now} from '../../symbolic/derived';
import {atMost, type Dim} from '../../symbolic/dim';
import {check} from '../errors';
import {OnnxValue} from './value';

/** Both ends belong to it. */
type Range = readonly [least: Dim, most: Dim];
/** It takes the range from its arguments and keeps no size itself, because a recording may run at other sizes. */
type Message = (found: number, least: number, most: number) => string;

/** Runs a node's work. A fault that the GPU finds in it later has the node's label, and its dispatches list the node. */
export function asNode<Result>(origin: Origin, work: () => Result): Result {
  const active = backend();
  if (!(active instanceof WebGPUCustomBackend)) return work();
  const {graph} = active;
  const outer = graph.origin;
  graph.origin = origin;
  try {
    return work();
  } finally {
    graph.origin = outer;
  }
}

/** `x`, which may be read only if the integers `tested`, of the same shape, are in range. Other backends have no such check. */
export function asserted(x: Tensor, tested: Tensor, ranges: readonly Range[], message: Message): Tensor {
  if (!(backend() instanceof WebGPUCustomBackend)) return x;
  const run = (input: Tensor): Tensor => engine().runKernel('Assert', {x: input, tested}, {ranges, message} as unknown as NamedAttrMap);
  return engine().isTapeOn() ? customGrad(input => ({value: run(input as Tensor), gradFunc: dy => dy}))(x) : run(x);
}

/** The same integers, checked. With several ranges they are tuples, and have a range for each place along the last axis. */
export function inRange(x: OnnxValue, ranges: readonly Range[], message: Message): OnnxValue {
  (x.entries ?? x.extremes).forEach((entry, i) => {
    const [least, most] = ranges[i % ranges.length];
    const number = typeof entry === 'object' ? entry : Number(entry);
    check(atMost(least, number) && atMost(number, most), () => message(now(number), now(least), now(most)));
  });
  if (x.isOnHost || x.isEmpty) return x;
  const order = ranges.length === 1 ? x.order : undefined;
  const stored = x.tensor(order);
  return OnnxValue.of(asserted(stored, stored, ranges, message), order);
}
