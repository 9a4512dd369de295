/** The shapes of the inputs for every token of a text: some axes grow together, and the others stay. */
import type {Shape} from '../value';

export class Growth {
  /** `axes` has the growing axis of each input, or -1. */
  private constructor(private readonly first: readonly Shape[], private readonly axes: readonly number[]) {}

  /** Null unless some inputs are one longer along one axis, and the others are as they were. */
  static between(before: readonly Shape[], after: readonly Shape[]): Growth|null {
    const growth = new Growth(before, before.map((shape, i) => shape.findIndex((size, axis) => after[i][axis] === size + 1)));
    return growth.inputs.length > 0 && growth.includes(after) ? growth : null;
  }

  /** The positions of those that grow. */
  get inputs(): number[] {
    return this.axes.flatMap((axis, i) => axis < 0 ? [] : i);
  }

  /** The size of the first axis that grows. */
  lengthIn(shapes: readonly Shape[]): number {
    const leader = this.axes.findIndex(axis => axis >= 0);
    return shapes[leader][this.axes[leader]];
  }

  includes(shapes: readonly Shape[]): boolean {
    const {first, axes} = this;
    const added = this.lengthIn(shapes) - this.lengthIn(first);
    return shapes.every((shape, i) => shape.length === first[i].length &&
        shape.every((size, axis) => axis === axes[i] ? size > 0 && size === first[i][axis] + added : size === first[i][axis]));
  }
}
