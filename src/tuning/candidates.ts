/** Lists what is worth timing. A family is only a guess at a GPU, so the list is the same whichever family the device is taken for. */
import {type DeviceProfile, inFamily} from '../device_profile';
import {GPU_FAMILIES} from '../gpu_families';
import {nameOf} from './choices';

/** Without repeats: the device's default, then the defaults of the other families, and then the rest. */
export function candidatesOf<Config>(
    profile: DeviceProfile, defaultFor: (profile: DeviceProfile) => Config,
    othersFor: (profile: DeviceProfile) => readonly Config[]): Config[] {
  const profiles = [profile, ...Object.values(GPU_FAMILIES).map(family => inFamily(profile, family))];
  const configs = [...profiles.map(defaultFor), ...profiles.flatMap(othersFor)];
  return [...new Map(configs.map(config => [nameOf(config), config])).values()];
}
