/** What every rewrite is, and what it may go by. */
import type {DeviceProfile} from '../../device_profile';
import type {NodeList} from '../node';

export interface RewriteContext {
  readonly profile: DeviceProfile;
  /** Whether the plan will run often enough to be worth more shaders. */
  readonly isReplayed: boolean;
  /** Where sizes are symbols: whether the plan must serve them all, and so may have no guard that only speed asks for. */
  readonly servesAnySize: boolean;
  /** For a plan that should need no new shader: what the rewrites made of the same structure at the sizes whose shaders it borrows. */
  readonly lender?: NodeList;
}

/** Returns the list itself where its pattern is not found. */
export type Rewrite = (list: NodeList, context: RewriteContext) => NodeList;
