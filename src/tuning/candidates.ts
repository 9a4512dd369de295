/** Lists what is worth timing. A family is only a guess at a GPU, so the list is the same whichever family the device is taken for. */
import {type DeviceProfile, inFamily} from '../device_profile';
import {GPU_FAMILIES} from '../gpu_families';
import {nameOf} from './choices';

/**
 * Without repeats: the device's default, then the defaults of the other families, and then the rest. Tuning in the background tries only
 * the first few, so on a GPU with many registers those of the lean families come last.
 */
export function candidatesOf<Config>(
    profile: DeviceProfile, defaultFor: (profile: DeviceProfile) => Config,
    othersFor: (profile: DeviceProfile) => readonly Config[]): Config[] {
  const profiles = [profile, ...Object.values(GPU_FAMILIES).map(family => inFamily(profile, family))];
  const isLikely = (each: DeviceProfile): boolean => profile.isLean || !each.isLean;
  const configs = [profiles.filter(isLikely), profiles.filter(each => !isLikely(each))]
      .flatMap(group => [...group.map(defaultFor), ...group.flatMap(othersFor)]);
  return [...new Map(configs.map(config => [nameOf(config), config])).values()];
}
