/** A depthwise convolution over [batch, tokens, channels], whose state has the inputs that came before the first token. */
import {product} from '../../arithmetic';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {ELEMENT_WORK, StreamingProgram, type Triple} from '../program';
import {type Carrying, stateStoreOf} from './carried';

export interface CausalConv {
  readonly channels: number;
  readonly taps: number;
  readonly dilation: number;
  /** Whether the state is [batch, history, channels], and not [batch, channels, history]. */
  readonly isStateChannelsLast: boolean;
}

export function historyOf({taps, dilation}: Pick<CausalConv, 'taps'|'dilation'>): number {
  return (taps - 1) * dilation;
}

export class CausalConvProgram extends StreamingProgram {
  constructor(private readonly sizes: Carrying<CausalConv>, readonly outputShape: readonly number[]) {
    super();
  }

  /** The weights are [channels, taps]. */
  get variableNames(): string[] {
    return ['x', 'past', ...this.sizes.gives === 'state' ? [] : ['weights']];
  }

  get dispatch(): Triple {
    return this.groupsFor(Math.max(product(this.outputShape), this.stateSize));
  }

  get work(): number {
    return product(this.outputShape) * this.sizes.layer.taps * ELEMENT_WORK;
  }

  private get stateSize(): number {
    const {layer, batch, gives} = this.sizes;
    return gives === 'outputs' ? 0 : batch * layer.channels * historyOf(layer);
  }

  getUniforms(): Uniforms {
    const {layer, tokens} = this.sizes;
    return {tokens: int(tokens), channels: int(layer.channels), stateSize: int(this.stateSize)};
  }

  getUserCode(): string {
    const {layer, gives} = this.sizes;
    const {taps, dilation, isStateChannelsLast} = layer;
    const outputs = `if (index < uniforms.size) {
    let row = divMod(index, uniforms.channels);
    let token = divMod(row.x, uniforms.tokens);
    var sum = 0.0;
    for (var tap = 0; tap < ${taps}; tap++) {
      sum += inputAt(token.x, token.y + tap * ${dilation}, row.y) * loadWeights(row.y * ${taps} + tap);
    }
    store(index, sum);
  }`;
    const [inner, outer] = isStateChannelsLast ? ['uniforms.channels', 'HISTORY'] : ['HISTORY', 'uniforms.channels'];
    const [time, channel] = isStateChannelsLast ? ['outer.y', 'inner.y'] : ['inner.y', 'outer.y'];
    const state = `if (index < uniforms.stateSize) {
    let inner = divMod(index, ${inner});
    let outer = divMod(inner.x, ${outer});
    ${stateStoreOf(gives)}(index, inputAt(outer.x, uniforms.tokens + ${time}, ${channel}));
  }`;
    const place = isStateChannelsLast ? '(sequence * HISTORY + time) * uniforms.channels + channel' :
                                        '(sequence * uniforms.channels + channel) * HISTORY + time';
    return `const HISTORY = ${historyOf(layer)};
// Time counts from the start of the past.
fn inputAt(sequence: i32, time: i32, channel: i32) -> f32 {
  if (time < HISTORY) { return loadPast(${place}); }
  return loadX((sequence * uniforms.tokens + time - HISTORY) * uniforms.channels + channel);
}
fn main(index: i32) {
  ${gives === 'state' ? '' : outputs}
  ${gives === 'outputs' ? '' : state}
}`;
  }
}
