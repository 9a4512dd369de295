/** Terms are expressions over slots, with what fusion must know to decide where they go. They hold no sizes. */
import type {PlanNode} from './node';
import {isAssertion, unpacks} from './operation';

/** A buffer or computed value that a term reads: at its own index, through the view in one slot, or through several. */
export interface Read {
  readonly slot: number;
  readonly via: 'index'|number|'views';
}

export interface Term {
  readonly slot: number;
  /** Null where the term refers to the value; otherwise it computes the value from these. */
  readonly args: readonly Term[]|null;
  readonly reads: readonly Read[];
  /** Operations in the expression. */
  readonly cost: number;
  /** How many of them are neither views nor the unpacking of a weight. */
  readonly arithmetic: number;
  /** Whether one of them is a formula, which loads many elements and so is never cheap to repeat. */
  readonly holdsFormula: boolean;
  /** The slots of the assertions among them. */
  readonly assertions: readonly number[];
}

const NO_ASSERTIONS: readonly number[] = [];

export function referenceTo(slot: number, node: PlanNode): Term {
  const reads: Read[] = node.isHostScalar ? [] : [{slot, via: 'index'}];
  return {slot, args: null, reads, cost: 0, arithmetic: 0, holdsFormula: false, assertions: NO_ASSERTIONS};
}

export function computing(slot: number, {operation}: PlanNode, args: readonly Term[]): Term {
  const isView = operation?.kind === 'view';
  const reads: Read[] = [];
  for (const read of args.flatMap(arg => arg.reads)) {
    const via = operation?.kind === 'elementwise' ? read.via : read.via === 'index' && isView ? slot : 'views';
    if (!reads.some(other => other.slot === read.slot && other.via === via)) reads.push({slot: read.slot, via});
  }
  const cost = [...new Set(args)].reduce((sum, arg) => sum + arg.cost, 1);
  const arithmetic = args.reduce((sum, arg) => sum + arg.arithmetic, isView || unpacks(operation) ? 0 : 1);
  const holdsFormula = (operation?.kind === 'formula' && !operation.unpacks) || args.some(arg => arg.holdsFormula);
  const inner = holdAssertions(args) ? [...new Set(args.flatMap(arg => arg.assertions))] : NO_ASSERTIONS;
  return {slot, args, reads, cost, arithmetic, holdsFormula, assertions: isAssertion(operation) ? [...inner, slot] : inner};
}

/** A dispatch that computes such terms needs a binding for the fault buffer. */
export function holdAssertions(terms: readonly Term[]): boolean {
  return terms.some(term => term.assertions.length > 0);
}

export function slotsReadBy(terms: readonly Term[]): Set<number> {
  return new Set(terms.flatMap(term => term.reads.map(read => read.slot)));
}
