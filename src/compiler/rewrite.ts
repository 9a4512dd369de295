/** The pass that replaces patterns of meanings with cheaper ones. A new pattern is a file in rewrites/ and an entry here. */
import type {NodeList} from './node';
import {fuseAttention} from './rewrites/attention';
import {attendInPlace} from './rewrites/attention_layouts';
import type {Rewrite, RewriteContext} from './rewrites/context';
import {intoProducts} from './rewrites/into_products';
import {intoStores} from './rewrites/into_stores';

/** The ONNX loader adds more. */
export const REWRITES: Rewrite[] = [fuseAttention, attendInPlace, intoProducts, intoStores];

export function rewrite(list: NodeList, context: RewriteContext): NodeList {
  return REWRITES.reduce((current, next) => next(current, context), list);
}
