/** Chooses each token's experts. A token and one of its experts are a pair. The choices have two floats for each: expert and weight. */
import {ceilDiv, ceilPowerOfTwo, clamp} from '../../arithmetic';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {FusingProgram, type Triple} from '../program';

/** Their keys and their ranking fit the least shared memory that a device has. */
export const MOST_ROUTED_EXPERTS = 2048;

export interface Routing {
  readonly tokens: number;
  readonly experts: number;
  readonly k: number;
  /** Whether a token's weights are made to sum to one. */
  readonly normalizes: boolean;
  /** Whether they come from the input `weights`, and not from the softmax of the logits. */
  readonly hasWeights: boolean;
}

/** A workgroup takes a token. An expert's rank is the number of those that beat it, and of two equal ones the later wins. */
export class RoutingProgram extends FusingProgram {
  constructor(private readonly routing: Routing) {
    super();
  }

  get variableNames(): string[] {
    return ['logits', ...this.routing.hasWeights ? ['weights'] : []];
  }

  get outputShape(): number[] {
    return [this.routing.tokens, this.routing.k, 2];
  }

  override get workgroupSize(): Triple {
    return [clamp(ceilPowerOfTwo(this.routing.experts), 32, 256), 1, 1];
  }

  get dispatch(): Triple {
    return [this.routing.tokens, 1, 1];
  }

  get work(): number {
    return this.routing.tokens * this.routing.experts ** 2;
  }

  getUniforms(): Uniforms {
    return {experts: int(this.routing.experts), k: int(this.routing.k)};
  }

  getUserCode(): string {
    const [{experts, k, normalizes, hasWeights}, [threads]] = [this.routing, this.workgroupSize];
    const sumOf = (count: string, expert: string): string =>
        `var total = 0.0; for (var i = 0; i < uniforms.${count}; i++) { total += weightOf(first, ${expert}); }`;
    const total = normalizes ? sumOf('k', 'chosen[i]') : hasWeights ? 'let total = 1.0;' : sumOf('experts', 'i');
    return `var<workgroup> keys: array<i32, ${ceilDiv(experts, 4) * 4}>;
var<workgroup> chosen: array<i32, ${k}>;
// Exporters mask experts with the least float or with an infinity.
fn logitOf(expert: i32) -> f32 { return ofOrderKey(max(keys[expert], orderKey(bitcast<i32>(-1e38f)))); }
fn weightOf(first: i32, expert: i32) -> f32 {
  return ${hasWeights ? 'loadWeights(first + expert)' : 'exp(logitOf(expert) - logitOf(chosen[0]))'};
}
fn main(group: vec3<i32>, local: i32) {
  let first = group.x * uniforms.experts;
  for (var expert = local; expert < ((uniforms.experts + 3) & ~3); expert += ${threads}) {
    let logit = loadLogits(first + min(expert, uniforms.experts - 1));
    keys[expert] = select(select(nanLastKey(logit), 0, magnitudeBits(logit) == 0u), -0x7fffffff, expert >= uniforms.experts);
  }
  workgroupBarrier();
  for (var expert = local; expert < uniforms.experts; expert += ${threads}) {
    let own = keys[expert];
    var ahead = vec4(0);
    for (var i = 0; i < uniforms.experts; i += 4) {
      let isLater = i + vec4(0, 1, 2, 3) > vec4(expert);
      ahead += vec4<i32>(vec4(keys[i], keys[i + 1], keys[i + 2], keys[i + 3]) + vec4<i32>(isLater) > vec4(own));
    }
    let rank = ahead.x + ahead.y + ahead.z + ahead.w;
    if (rank < uniforms.k) { chosen[rank] = expert; }
  }
  workgroupBarrier();
  for (var own = local; own < 2 * uniforms.k; own += ${threads}) {
    let expert = chosen[own >> 1u];
    ${total}
    store(group.x * 2 * uniforms.k + own, select(f32(expert), weightOf(first, expert) / total, (own & 1) == 1));
  }
}`;
  }
}
