/** What every rewrite is, and what it may go by. */
import type {DeviceProfile} from '../../device_profile';
import type {NodeList} from '../node';
import type {Selector} from '../select';

export interface RewriteContext {
  readonly profile: DeviceProfile;
  readonly selector: Selector;
  /** Whether the plan will run often enough to be worth shaders that are slow to compile. */
  readonly isReplayed: boolean;
}

/** Returns the list itself where its pattern is not found. */
export type Rewrite = (list: NodeList, context: RewriteContext) => NodeList;
