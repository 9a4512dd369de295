/** The shapes of the inputs for every token of a text: some axes grow together, and the others stay. */
import type {Shape} from '../value';

export class Growth {
  /** `axes` has the growing axis of each input, or -1. */
  private constructor(private readonly first: readonly Shape[], private readonly axes: readonly number[]) {}

  /** Null unless some inputs are one longer along one axis, and the others are as they were. */
  static between(before: readonly Shape[], after: readonly Shape[]): Growth|null {
    if (before.length !== after.length) return null;
    const growth = new Growth(before, before.map((shape, i) => shape.findIndex((size, axis) => after[i][axis] === size + 1)));
    return growth.inputs.length > 0 && growth.includes(after) ? growth : null;
  }

  /** The positions of those that grow. */
  get inputs(): number[] {
    return this.axes.flatMap((axis, i) => axis < 0 ? [] : i);
  }

  includes(shapes: readonly Shape[]): boolean {
    const {first, axes} = this;
    const leader = axes.findIndex(axis => axis >= 0);
    const added = shapes[leader][axes[leader]] - first[leader][axes[leader]];
    return shapes.every((shape, i) => shape.length === first[i].length &&
        shape.every((size, axis) => axis === axes[i] ? size > 0 && size === first[i][axis] + added : size === first[i][axis]));
  }
}
