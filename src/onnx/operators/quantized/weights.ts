import type {Hold} from '../../operator';
import type {OnnxValue} from '../../value';
export {centered as centeredWeights} from './steps';

export function held(hold: Hold, value: OnnxValue): OnnxValue {
  const kept = value.withTensor();
  if (kept.stored !== null) hold(kept.stored);
  return kept;
}
