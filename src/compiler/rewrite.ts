/** The pass that replaces patterns of meanings with cheaper ones. A new pattern is a file in rewrites/ and an entry here. */
import type {DeviceProfile} from '../device_profile';
import type {NodeList} from './node';
import {depthwiseIntoPointwise} from './rewrites/depthwise_pointwise';
import type {Selector} from './select';

export interface RewriteContext {
  readonly profile: DeviceProfile;
  readonly selector: Selector;
  /** Whether the plan will run often enough to be worth shaders that are slow to compile. */
  readonly isReplayed: boolean;
}

/** Returns the list itself where its pattern is not found. */
export type Rewrite = (list: NodeList, context: RewriteContext) => NodeList;

const REWRITES: readonly Rewrite[] = [depthwiseIntoPointwise];

export function rewrite(list: NodeList, context: RewriteContext): NodeList {
  return REWRITES.reduce((current, next) => next(current, context), list);
}
