/** The pass that replaces patterns of meanings with cheaper ones. A new pattern is a file in rewrites/ and an entry here. */
import type {NodeList} from './node';
import type {Rewrite, RewriteContext} from './rewrites/context';
import {depthwiseIntoPointwise} from './rewrites/depthwise_pointwise';

const REWRITES: readonly Rewrite[] = [depthwiseIntoPointwise];

export function rewrite(list: NodeList, context: RewriteContext): NodeList {
  return REWRITES.reduce((current, next) => next(current, context), list);
}
