/** What can be known of a value, about how it differs between a run on a whole prompt and runs on its chunks. */
import type {Shape} from '../values/value';

/** `constant + tokens * (the tokens of the run) + total * (those and all before them)`. NaN stands for what is not known. */
export type Size = readonly [constant: number, tokens: number, total: number];
export const [TOKENS, TOTAL]: Size[] = [[0, 1, 0], [0, 0, 1]];

/** The same in every run. It has `sizes` if it is a scalar or a list of integers that the host knows. */
export interface Fixed {
  readonly kind: 'fixed';
  readonly shape: Shape;
  readonly sizes?: readonly Size[];
}

/** A scalar or a list of integers that follow the lengths. */
export interface Sizes {
  readonly kind: 'sizes';
  readonly shape: Shape;
  readonly sizes: readonly Size[];
}

/** Of the shape [batch, tokens * perToken, ...rest]. That of the whole prompt is those of its chunks, joined along axis 1. */
export interface PerToken {
  readonly kind: 'per token';
  readonly perToken: number;
  readonly rest: Shape;
}

export type Fact = Fixed|Sizes|PerToken|
    /** That of the whole prompt is that of its last chunk, if that has `count` tokens. */
    {readonly kind: 'last', readonly count: number}|
    /** Of the shape [batch * tokens, any], with each row made from its own token, as a router's logits are. */
    {readonly kind: 'token rows'}|
    /** Like one made token by token, but of the shape [batch, channels, tokens]. */
    {readonly kind: 'tokens last', readonly channels: number}|
    /** An input of the shape [streams, batch, tokens], as positions along several axes are. */
    {readonly kind: 'streams'}|
    /** Ones, of the shape [batch, total]. */
    {readonly kind: 'mask'}|
    /** The total and `offset`, for each sequence. */
    {readonly kind: 'lengths', readonly offset: number}|
    /** All its elements are one number, the same in every run. */
    {readonly kind: 'uniform'}|
    /** A KV cache or a layer's state before the run, and either after it. `input` is its place among the model's inputs. */
    {readonly kind: 'past'|'state'|'present', readonly input: number}|
    {readonly kind: 'unknown'};

export const UNKNOWN: Fact = {kind: 'unknown'};
/** Of an input that a node leaves out. */
export const ABSENT: Fact = {kind: 'fixed', shape: []};

export function constantSize(number: number): Size {
  return [number, 0, 0];
}

export function sameSize(a: Size|undefined, b: Size): boolean {
  return a !== undefined && a.every((part, i) => part === b[i]);
}

export function sizesOf(fact: Fact|undefined): readonly Size[]|undefined {
  return fact?.kind === 'fixed' || fact?.kind === 'sizes' ? fact.sizes : undefined;
}

/** NaN unless it is the same in every run. */
export function numberOf([constant, tokens, total]: Size): number {
  return tokens === 0 && total === 0 ? constant : NaN;
}

export function numbersOf(fact: Fact|undefined): number[]|undefined {
  return sizesOf(fact)?.map(numberOf);
}

export function listFact(sizes: readonly Size[], isScalar = false): Fixed|Sizes {
  return {kind: sizes.map(numberOf).some(Number.isNaN) ? 'sizes' : 'fixed', shape: isScalar ? [] : [sizes.length], sizes};
}
