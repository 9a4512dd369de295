/** The gradients of pools and dilations with respect to their input. */
import {product} from '../../arithmetic';
import {vectorType, widthFor, widthSuffix} from '../../wgsl/syntax';
import {float, type Uniforms} from '../../wgsl/uniform_block';
import {InputGradientProgram, OUTPUT_INDEX} from './loops';
import {inputsOfWindow} from './pool';
import {type WindowSearch, winnerCode} from './search';
import type {SlidingWindow} from './window';

export class AveragePoolGradientProgram extends InputGradientProgram {
  readonly variableNames = ['dy'];

  constructor(window: SlidingWindow) {
    super(window, widthFor(window.inChannels));
  }

  override getUniforms(): Uniforms {
    // Core's specs divide by the whole window, though the pool itself leaves out the padding.
    return {...super.getUniforms(), weight: float(1 / product(this.window.filter))};
  }

  protected getShareCode(): string {
    const type = vectorType('f32', this.width);
    return `fn share(batch: i32, outPoint: Point, tap: i32, channel: i32) -> ${type} {
  return ${type}(loadDy${widthSuffix(this.width)}(${OUTPUT_INDEX})) * uniforms.weight;
}`;
  }
}

export class MaximumGradientProgram extends InputGradientProgram {
  /** With no `search` to repeat, it reads each window's winning tap from an input. */
  constructor(window: SlidingWindow, private readonly search: WindowSearch|null) {
    super(window, widthFor(window.inChannels));
  }

  get variableNames(): string[] {
    return ['dy', ...(this.search === null ? ['winners'] : inputsOfWindow(this.search.kind))];
  }

  protected getShareCode(): string {
    const {search, width} = this;
    const type = vectorType('f32', width);
    const suffix = widthSuffix(width);
    return `${search === null ? '' : winnerCode(this.window, search, 'tap', width)}
fn share(batch: i32, outPoint: Point, tap: i32, channel: i32) -> ${type} {
  let index = ${OUTPUT_INDEX};
  let winningTap = ${search === null ? `loadWinners${suffix}(index)` : 'winner(batch, outPoint, channel)'};
  return select(${type}(0), ${type}(loadDy${suffix}(index)), winningTap == ${vectorType('i32', width)}(tap));
}`;
  }
}
