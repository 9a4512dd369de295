/** A model's layers differ only in their slots, so the shader of the first is preprocessed, and the others take it with their own. */
import {memoize} from '../memoize';
import type {PreprocessedShader} from '../shader_preprocessor';
import type {Expression, Store, Stored, Wiring} from '../wgsl/expression';
import {type Description, THE_PROGRAM} from '../wgsl/uniform_block';

/** Its slots are numbered in the order of their first use. */
const shaderOfOutline = memoize<[outline: readonly unknown[]], {shader: PreprocessedShader|null}>(() => ({shader: null}));

function renumbered(shader: PreprocessedShader, to: (slot: number) => number): PreprocessedShader {
  return {
    ...shader,
    reads: shader.reads.map(to),
    writes: shader.writes.map(to),
    singleReads: shader.singleReads.map(to),
    singleWrites: shader.singleWrites.map(to),
    assertionSlots: shader.assertionSlots.map(to),
    scalarPatches: shader.scalarPatches.map(({word, slot}) => ({word, slot: to(slot)})),
    sizedFields: shader.sizedFields.map(({word, slot, name}) => ({word, slot: slot === THE_PROGRAM ? slot : to(slot), name})),
  };
}

/** `forms` are those of the program and its grid, and `describe` is for views and formulas. */
export function preprocessOnce(
    wiring: Wiring, forms: readonly unknown[], describe: (slot: number) => Description,
    preprocess: () => PreprocessedShader): PreprocessedShader {
  const outline = [...forms, wiring.outputDType];
  const numbers = new Map<number, number>();
  const seen = new Map<Expression, number>();
  const numberOf = (slot: number): number => numbers.get(slot) ?? numbers.set(slot, numbers.size).size - 1;
  const visitStored = ({slot, dtype, format}: Stored): void => void outline.push(numberOf(slot), dtype, format);
  const visit = (expression: Expression|undefined): void => {
    if (expression === undefined || seen.has(expression)) return void outline.push(expression && seen.get(expression));
    seen.set(expression, seen.size);
    outline.push(expression.kind, expression.dtype, 'slot' in expression ? numberOf(expression.slot) : 'name' in expression &&
        expression.name);
    if (expression.kind === 'buffer') outline.push(expression.format);
    if (expression.kind === 'apply') outline.push(expression.fn.name);
    if (expression.kind === 'view' || expression.kind === 'formula') outline.push(describe(expression.slot).form);
    visitAll(expression.kind === 'view' ? [expression.source, expression.fill] : 'args' in expression ? expression.args : []);
  };
  const visitAll = (expressions: readonly (Expression|undefined)[]): void => {
    outline.push(expressions.length);
    expressions.forEach(visit);
  };
  visitAll(wiring.inputs.map(({value}) => value));
  for (const stores of [wiring.stores, ...wiring.sweeps] as (readonly Store[])[]) {
    stores.forEach(visitStored);
    visitAll(stores.map(({value}) => value));
  }
  wiring.updates?.forEach(visitStored);
  const known = shaderOfOutline(outline);
  const slots = [...numbers.keys()];
  return renumbered(known.shader ??= renumbered(preprocess(), numberOf), number => slots[number]);
}
